"""Generated clusters in two or three columns. Each shape is a list of its clusters' rows."""

import numpy as np


def scattered_centres(rng, count, gap):
    """Each lies between `gap` and 1.4 `gap` from its nearest earlier one."""
    centres = [np.zeros(2)]
    while len(centres) < count:
        new = rng.uniform(-0.75, 0.75, 2) * gap * count**0.5
        if gap < np.linalg.norm(np.array(centres) - new, axis=1).min() < 1.4 * gap:
            centres.append(new)
    return centres


def normal(rng, rows, centre, deviations=1.0):
    return centre + deviations * rng.normal(size=(rows, len(centre)))


def box(rng, rows, centre, sides=1.0):
    return centre + np.multiply(sides, rng.uniform(-0.5, 0.5, (rows, len(centre))))


def shell(rng, rows, centre, outer, inner=0.0):
    """Uniform between two radii."""
    columns = len(centre)
    directions = rng.normal(size=(rows, columns))
    radii = rng.uniform(inner**columns, outer**columns, (rows, 1)) ** (1 / columns)
    return centre + radii * directions / np.linalg.norm(directions, axis=1, keepdims=True)


def arc(rng, rows, centre, radius, turns, noise):
    angles = 2 * np.pi * rng.uniform(*turns, rows)
    circle = np.column_stack([np.cos(angles), np.sin(angles)])
    return normal(rng, rows, centre, noise) + radius * circle


def turned(x, angle):
    return x @ [[np.cos(angle), np.sin(angle)], [-np.sin(angle), np.cos(angle)]]


def round_ones(count, rows, gap):
    return lambda rng: [normal(rng, rows, c) for c in scattered_centres(rng, count, gap)]


def heavy_tailed(count, rows, gap, dof):
    def one(rng):
        x = normal(rng, rows, [0, 0]) / np.sqrt(rng.chisquare(dof, (rows, 1)) / dof)
        return turned(x * [1, rng.uniform(0.5, 1)], rng.uniform(0, np.pi))

    return lambda rng: [c + one(rng) for c in scattered_centres(rng, count, gap)]


def unequal(rng):
    large = [normal(rng, 2000, c) for c in ([0, 0], [8, 3], [7, -7])]
    return large + [normal(rng, 100, 40 + c, 2.5) for c in scattered_centres(rng, 5, 18)]


def bridged_discs(rng):
    discs = [(270, 0, 0, 6), (100, 15, 0, 4), (130, 15, 10.5, 4.5), (170, -6, 14, 5)]
    discs += [(35, -10, -5, 2), (35, -14.5, -5, 2), (45, 4, 17, 2.3)]
    parts = [shell(rng, rows, [x, y], radius) for rows, x, y, radius in discs]
    parts[1] = np.vstack(
        [parts[1], box(rng, 5, [15, 5], [0.5, 2]), box(rng, 6, [8.5, 0], [5, 0.5])]
    )
    return parts


def wedges(rng):
    """Each is densest at one corner, beside the other's sparse side."""
    x = np.column_stack([rng.power(1.6, 1000), 1.5 * rng.power(1.6, 1000)]) - [1.08, 0.75]
    return [x[:500], -x[500:]]


def linked_rings(rng):
    flat = [np.pad(arc(rng, 500, [0, 0], 1, (0, 1), 0), ((0, 0), (0, 1))) for _ in range(2)]
    return [
        normal(rng, 500, [0, 0, 0], 0.06) + x for x in (flat[0], flat[1][:, [0, 2, 1]] + [1, 0, 0])
    ]


def cup_and_ball(rng):
    cup = shell(rng, 400, [0, 0], 7.5, 4.3)
    return [cup[cup[:, 1] < -1][:150], shell(rng, 90, [0, 0.3], 3.8)]


TETRAHEDRON = np.array([[1, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]]) / 8**0.5
DEVELOPMENT = {
    "31 round, touching": round_ones(31, 100, 4.0),
    "20 round, touching": round_ones(20, 150, 3.8),
    "15 round, small": round_ones(15, 40, 5.0),
    "15 heavy-tailed": heavy_tailed(15, 330, 7, 5),
    "15 heavy-tailed, touching": heavy_tailed(15, 330, 4.5, 5),
    "15 heavy-tailed, overlapping": heavy_tailed(15, 330, 3.2, 6),
    "15 heavy-tailed, crowded": heavy_tailed(15, 330, 2.5, 6),
    "2 overlapping": lambda rng: [
        normal(rng, 2000, [0, 0], [1, 1.4]),
        turned(normal(rng, 2000, [0, 0], [1.7, 0.7]), -0.8) + np.array([2.2, 2.8]),
    ],
    "8 very unequal": unequal,
    "7 balls": lambda rng: [
        shell(rng, 30, c, 1 if c.any() else 0.15) for c in 3 * np.vstack([np.eye(4, 3), -np.eye(3)])
    ],
    "4 balls, touching": lambda rng: [shell(rng, 100, 2.05 * c, 1) for c in TETRAHEDRON],
    "2 diamonds, touching": lambda rng: [
        turned(box(rng, 400, [0, 0]), np.pi / 4) + np.array([x, 0]) for x in (0, 1.43)
    ],
    "2 wedges": wedges,
    "2 bars and a blob": lambda rng: [
        box(rng, 200, [2, 0.5], [4, 0.9]),
        box(rng, 100, [1, 3.5], [0.6, 3.5]),
        normal(rng, 100, [3.2, 2.8], 0.4),
    ],
    "7 discs, bridged": bridged_discs,
    "3 skewed": lambda rng: [c + rng.gamma(2, 1, (400, 2)) for c in 8 * np.eye(3, 2)],
    "2 moons": lambda rng: [
        arc(rng, 100, [0, 0], 1, (0, 0.5), 0.1),
        arc(rng, 280, [1, 0.4], 1, (0.5, 1), 0.07),
    ],
    "2 linked rings": linked_rings,
    "core and shell": lambda rng: [
        normal(rng, 400, [0, 0, 0], 3),
        shell(rng, 400, [0, 0, 0], 50, 48),
    ],
    "disc and ring": lambda rng: [shell(rng, 400, [0, 0], 0.6), shell(rng, 360, [0, 0], 1.9, 1.4)],
    "cup and ball": cup_and_ball,
}
UNSEEN = {
    "25 round": round_ones(25, 60, 4.5),
    "6 round, touching": round_ones(6, 500, 3.5),
    "10 heavy-tailed": heavy_tailed(10, 200, 5.5, 3),
    "9 squares": lambda rng: [box(rng, 150, c) for c in 1.35 * np.indices((3, 3)).reshape(2, -1).T],
    "5 cigars": lambda rng: [turned(normal(rng, 120, [0, 5 * j], [6, 1]), 0.5) for j in range(5)],
    "3 cubes, unequal": lambda rng: [
        box(rng, rows, [x, 0, 0], side)
        for rows, x, side in ((1500, 0, 3), (150, 3, 1), (40, -3, 1))
    ],
    "4 of unequal spread": lambda rng: [
        normal(rng, 250, [x, y], deviation)
        for x, y, deviation in ((0, 0, 0.3), (4, 0, 1), (0, 9, 2), (-3, -1, 0.6))
    ],
    "2 log-normal": lambda rng: [c + rng.lognormal(0, 0.6, (700, 3)) for c in 6 * np.eye(2, 3)],
    "3 rings": lambda rng: [arc(rng, 250 * r, [0, 0], r, (0, 1), 0.1) for r in (1, 2, 3)],
    "arch over 2 blobs": lambda rng: [
        arc(rng, 300, [0, 0], 10, (-0.1, 0.6), 0.6),
        *(normal(rng, 150, [x, 0], 1.2) for x in (-3.5, 3.5)),
    ],
}


def generated(shapes, seed):
    for name, make in shapes.items():
        parts = make(np.random.default_rng(seed))
        yield name, np.vstack(parts), np.arange(len(parts)).repeat([len(part) for part in parts])
