"""Rows on disk, and streams."""

import pickle
import tracemalloc
from functools import reduce

import numpy as np
import pandas as pd
import pytest
from cases import Sites, blobs, penguins, same_partition, textbook_prior, with_gaps
from numpy.testing import assert_allclose

import vgmm_numpyro as vg
from vgmm_numpyro.data.sampling import gather_sample
from vgmm_numpyro.data.table import Table
from vgmm_numpyro.estimators import VariationalMixture
from vgmm_numpyro.inference.estep import compiled, layout

pytestmark = pytest.mark.slow


def mapped(x, path):
    np.save(path, x)
    return np.load(path, mmap_mode="r")


@pytest.mark.parametrize("annotated", [False, True])
def test_a_memory_map_gives_the_same_fit(annotated, tmp_path, monkeypatch):
    x, group = Sites(groups=5).rows(4000)
    x = with_gaps(x, 0.05 * annotated)
    keywords = {"groups": group, "sample_weight": np.arange(len(x)) % 3} if annotated else {}
    held = vg.fit(x, 3, **keywords)
    monkeypatch.setattr(layout, "SMALL_COPY", 0)
    monkeypatch.setattr(compiled, "_WINDOW_CELLS", 15_000)
    streamed = vg.fit(mapped(x, tmp_path / "x.npy"), 3, **keywords)
    assert streamed.elbo == pytest.approx(held.elbo, rel=1e-12)
    assert_allclose(streamed.covariances, held.covariances, atol=1e-9)


@pytest.mark.usefixtures("optimised")
def test_the_heap_does_not_grow_with_a_memory_map(tmp_path, monkeypatch):
    monkeypatch.setattr(layout, "SMALL_COPY", 0)
    peaks = []
    for rows in (1, 200_000, 1_400_000):
        x = mapped(blobs(rows=max(rows, 4000))[0], tmp_path / f"{rows}.npy")
        tracemalloc.start()
        assert vg.fit(x).n_components == 3
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[2] - peaks[1] < 2 * len(x)  # Bytes, where any array of numbers by row takes four.


def test_parquet(tmp_path):
    frame = pd.DataFrame(with_gaps(blobs()[0], 0.1), np.arange(600) ** 2, ["a", "b"])
    frame.to_parquet(tmp_path / "x.parquet", row_group_size=70)
    frame.assign(note="text")[["note", "b", "a"]].to_parquet(tmp_path / "more.parquet")
    (tmp_path / "cut.parquet").write_bytes((tmp_path / "x.parquet").read_bytes()[:-99])
    fit = vg.fit(tmp_path / "x.parquet")
    assert (fit.columns, fit.elbo) == (("a", "b"), vg.fit(frame).elbo)
    assert_allclose(fit.log_prob(str(tmp_path / "more.parquet")), fit.log_prob(frame))
    with pytest.raises(TypeError, match="column 'note' holds text"):
        vg.fit(tmp_path / "more.parquet", categorical=[])
    with pytest.raises(ValueError, match=r"cut\.parquet cannot be read as Parquet"):
        vg.fit(tmp_path / "cut.parquet")


def test_a_sample_by_importance_is_unbiased():
    rng = np.random.default_rng(0)
    table = Table(rng.exponential(size=(500, 1)), None, rng.uniform(1, 3, 500))
    samples = [
        gather_sample(table, 50, rng, lambda rows: rows.values[:, 0] + 1) for _ in range(400)
    ]
    totals = [sample.weights @ sample.values[:, 0] for sample in samples]
    assert np.mean(totals) == pytest.approx(table.weights @ table.values[:, 0], rel=0.02)


@pytest.mark.parametrize("grouped", [False, True])
def test_updates_of_one_component_are_exact(grouped):
    x = np.random.default_rng(0).normal(size=(60, 2)) * [1e3, 1] + 7
    group = np.arange(60) // 9 if grouped else None
    prior = textbook_prior(group_precision=2 if grouped else None)
    settings = {"prior": prior, "vary": "means" if grouped else None}
    parts = [(x[p], group[p] if grouped else None) for p in np.split(np.arange(60), [5, 40, 41])]
    fit = vg.fit(parts[0][0], 1, groups=parts[0][1], **settings)
    for rows, names in parts[1:]:
        fit = fit.update(rows, groups=names)
    whole = vg.fit(x, 1, groups=group, **settings)
    assert (fit.n_rows, fit.groups) == (60, whole.groups)
    assert fit.elbo == pytest.approx(whole.elbo, abs=1e-8)
    assert_allclose(fit.log_prob(x, groups=group), whole.log_prob(x, groups=group))


@pytest.mark.parametrize("components", [None, 5])
@pytest.mark.parametrize("seed", range(3))
def test_a_late_cluster_gets_its_own_component(seed, components):
    x, labels = blobs(seed, rows=1500)
    rng = np.random.default_rng(seed)
    early, late = rng.permutation(3000), rng.permutation(np.r_[3000:3060, :600])
    fit = vg.fit(x[early[:300]], components)
    for batch in np.array_split(early[300:], 9):
        fit = fit.update(x[batch])
    assert fit.n_clusters == 2
    for batch in np.array_split(late, 3):
        fit = fit.update(x[batch])
    assert (fit.n_clusters, fit.n_components) == (3, components or 3)
    assert same_partition(fit.clusters(x[::50]), labels[::50])
    assert fit.counts.sum() == pytest.approx(3660)
    assert fit.elbo == pytest.approx(vg.fit(x[np.r_[early, late]], components).elbo, abs=5)


def test_a_stream_keeps_up_where_components_overlap():
    sites = Sites(groups=1, shift=0, alpha=20, apart=3.5)
    x, held = sites.rows(6000)[0], sites.rows(6000)[0]
    stream = VariationalMixture()
    for batch in np.split(x, 12):
        stream.partial_fit(batch)
    assert stream.n_components_ == 3
    assert stream.score(held) > vg.fit(x).log_prob(held).mean() - 0.01


def test_a_tiny_first_batch_does_not_set_the_units():
    x = blobs()[0] * 1e-4
    fit = vg.fit(x[:1]).update(x[1:])
    assert fit.n_components == 3
    assert_allclose(fit.covariances.diagonal(0, 1, 2), 1e-8, rtol=0.3)


def test_updates_take_labels_and_gaps():
    x, species = penguins()
    x, first = with_gaps(x, 0.1), np.arange(len(x)) % 3 == 0
    fit = vg.fit(x[first], labels=species[first])
    whole, updated = vg.fit(x, labels=species), fit.update(x[~first], labels=species[~first])
    assert_allclose(updated.counts, whole.counts)
    assert_allclose(updated.means, whole.means, rtol=0.01)
    assert_allclose(fit.update(x[~first]).counts, whole.counts, atol=8)
    with pytest.raises(ValueError, match="'Emperor', which the fit did not see"):
        fit.update(x[:1], labels=["Emperor"])


def test_a_batch_never_coarsens_the_rounding_of_earlier_rows():
    x = blobs()[0] * 1e-3
    fit = vg.fit(x)
    for later in (fit.update(x.repeat(2, 0) * [1, 0]), fit.update(x[:1], sample_weight=[2000])):
        assert (later.prior.resolution <= fit.prior.resolution).all()
        assert later.covariances.max() < 2e-6


def test_a_column_that_starts_constant_gets_its_step_when_it_varies():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1500, 2)) * [1, 0.001]
    x[:, 1] += rng.choice([0.01, 0.02], 1500)
    x[:500, 1] = 0
    fit = vg.fit(x[:500]).update(x[500:1000]).update(x[1000:])
    assert fit.n_components == 3
    assert fit.log_prob(x[500:]).mean() == pytest.approx(
        vg.fit(x).log_prob(x[500:]).mean(), abs=0.05
    )


def test_a_spare_slot_beside_classes_takes_a_late_cluster():
    x, labels = blobs()
    fit = vg.fit(x[:400], 3, labels=labels[:400]).update(x[400:] + 30)
    assert_allclose(fit.means, [[0, 0], [8, 0], [30, 38]], atol=0.3)


@pytest.mark.parametrize("seed", range(2))
def test_a_sorted_stream_ends_as_one_cluster(seed):
    x = np.random.default_rng(seed).normal(size=(3000, 2))
    first, *others = np.split(x[x[:, 0].argsort()], 6)
    assert reduce(vg.Fit.update, others, vg.fit(first)).n_components == 1


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("batch", "rows"), [(10, 200), (1, 30)])
def test_small_batches_find_the_clusters_that_come_late(batch, rows, seed):
    x, labels = blobs(seed, rows)
    batches = np.split(x[x[:, 0].argsort()], len(x) // batch)
    fit = reduce(vg.Fit.update, batches[1:], vg.fit(batches[0]))
    assert (fit.n_rows, fit.n_clusters, fit.counts.sum()) == pytest.approx((len(x), 3, len(x)))
    assert same_partition(fit.clusters(x), labels)


def test_held_rows_are_copied_and_never_saved(tmp_path):
    x = blobs(rows=100)[0]
    buffer, fit = np.empty((5, 2)), vg.fit(x, 1)
    for rows in np.split(x[:20] + 0.5, 4):
        buffer[:] = rows
        fit = fit.update(buffer)
    assert_allclose(fit.summary.mean[0], np.vstack([x, x[:20] + 0.5]).mean(0))
    fit.save(tmp_path / "fit")
    saved = b"".join(a.tobytes() for n, a in np.load(tmp_path / "fit").items() if "json" not in n)
    assert not any(value.tobytes() in saved + pickle.dumps(fit) for value in buffer.ravel())


def test_a_folder_of_parquet_files_with_numbers_for_names(tmp_path):
    frame, folder = pd.DataFrame(blobs()[0]), tmp_path / "x.parquet"
    folder.mkdir()
    frame[:100].rename(columns=str).to_parquet(folder / "a.parquet")
    frame[100:].rename(columns=str)[["1", "0"]].to_parquet(folder / "b.parquet")
    fit = vg.fit(frame)
    assert vg.fit(folder).elbo == fit.elbo
    assert_allclose(fit.log_prob(folder), fit.log_prob(frame))


@pytest.mark.parametrize("seed", [0, 7])
def test_a_cluster_that_begins_in_the_middle_of_a_batch_is_found(seed):
    rng = np.random.default_rng(seed)
    labels, shapes = rng.integers(4, size=3000), np.eye(3) + 0.3 * rng.normal(size=(4, 3, 3))
    x = 5 * rng.normal(size=(4, 3))[labels] + np.matvec(shapes[labels], rng.normal(size=(3000, 3)))
    first, *others = np.split(x[labels.argsort(kind="stable")], 10)
    fit = vg.fit(first)
    for batch in others:
        fit = fit.update(batch)
    assert fit.n_components == 4
