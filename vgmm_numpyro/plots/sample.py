"""The rows that a picture shows, and the range that it shows them in."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

_MOST_ROWS, _FEWEST_OF_A_KIND = 6000, 40
_FARTHEST = 2  # times the range of all but the outermost hundredth


@dataclass(frozen=True)
class Shown:
    values: np.ndarray
    labels: np.ndarray
    n_rows: int

    @staticmethod
    def of(values: np.ndarray, labels: np.ndarray) -> Shown:
        """Past a few thousand, a random sample, with enough of each small cluster to see it."""
        rng, sizes = np.random.default_rng(0), np.bincount(labels)
        chances = np.maximum(_MOST_ROWS / len(labels), _FEWEST_OF_A_KIND / np.maximum(sizes, 1))
        rows = rng.permutation(np.flatnonzero(rng.random(len(labels)) < chances[labels]))
        return Shown(np.array(values[rows], dtype=np.float64), labels[rows], len(labels))

    def limits(self, column: int) -> tuple[float, float]:
        """All the values, but for a few so far out that they would squeeze the rest into a dot."""
        values = self.values[:, column]
        values = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
        low, high = np.quantile(values, [0.005, 0.995], method="nearest")
        ends = np.sort(values)[[min(1, len(values) - 1), -min(2, len(values))]]
        low, high = (max(low, ends[0]), min(high, ends[1])) if len(values) > 20 else (low, high)
        reach = _FARTHEST * (high - low) or np.inf
        near = values[(values >= low - reach) & (values <= high + reach)]
        margin = 0.08 * np.ptp(near) or max(0.5, 1e-6 * abs(near[0]))
        return float(near.min() - margin), float(near.max() + margin)

    def caveats(self, columns: list[int]) -> str:
        """What the picture leaves out."""
        values = self.values[:, columns]
        low, high = np.transpose([self.limits(j) for j in columns])
        notes = {
            f"A sample of {len(values):,} of the {self.n_rows:,} rows.": len(values) < self.n_rows,
            "Missing values are not drawn.": np.isnan(values).any(),
            "Some rows lie far outside.": ((values < low) | (values > high)).any(),
        }
        return " ".join(note for note, applies in notes.items() if applies)
