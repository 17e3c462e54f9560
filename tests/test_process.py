"""A call leaves the caller's process as it found it."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from cases import blobs
from numpy.testing import assert_array_equal
from threadpoolctl import threadpool_info, threadpool_limits

import vgmm_numpyro as vg
from vgmm_numpyro.support.threads import one_blas_thread


def run(program):
    subprocess.run([sys.executable, "-W", "ignore", "-c", program], check=True, timeout=120)


FORKED = """
import multiprocessing, numpy as np
rng = np.random.default_rng(0)
x = rng.normal(size=(12_000, 2)) + 8 * rng.integers(2, size=(12_000, 1))

def work(_=None):
    import vgmm_numpyro as vg
    return vg.fit(x).elbo

def check(_):
    import vgmm_numpyro as vg
    try:
        vg.cross_check(vg.fit(x[:50]), x[:50])
    except RuntimeError as error:
        return str(error)

{before}
with multiprocessing.get_context("fork").Pool(1) as pool:
    elbo, message = pool.map(work, [0])[0], pool.map(check, [0])[0]
assert abs(elbo - work()) < 1e-6 and "spawn" in message
"""


@pytest.mark.parametrize("before", ["work()", "import jax; jax.numpy.ones(3).sum()"])
def test_a_fit_works_in_a_process_forked_after_jax_ran(before):
    run(FORKED.format(before=before))


def blas_threads():
    return [each["num_threads"] for each in threadpool_info() if each["user_api"] == "blas"]


@pytest.fixture
def _two_blas_threads():
    with threadpool_limits(2):
        assert set(blas_threads()) == {2}
        yield


@pytest.mark.usefixtures("_two_blas_threads")
def test_blas_is_restored_when_the_first_thread_in_is_the_first_out():
    entered, left = threading.Event(), threading.Event()

    def later():
        with one_blas_thread():
            entered.set()
            left.wait()

    before = blas_threads()
    with ThreadPoolExecutor(1) as pool:
        with one_blas_thread():
            assert 1 in blas_threads()
            call = pool.submit(later)
            entered.wait()
        left.set()
        call.result()
    assert blas_threads() == before


@pytest.mark.usefixtures("_two_blas_threads")
def test_overlapping_predictions_agree_and_leave_blas_to_its_owner():
    x = blobs(rows=100_000)[0]
    fit, before = vg.fit(x[::500]), blas_threads()
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(fit.predict, [x] * 12):
            assert_array_equal(found, fit.predict(x))
        assert blas_threads() == before
        with threadpool_limits(3):  # No thread of ours has kept the right to set the limit.
            assert set(blas_threads()) == {3}


@pytest.mark.parametrize("order", ["import jax; {}", "{}; import jax"])
def test_a_prior_goes_through_jit_in_any_order_of_imports(order):
    program = order.format("import vgmm_numpyro as vg; fit = vg.fit([1, 2, 4], 1)")
    program += "; assert jax.jit(lambda prior: prior.mean)(fit.prior) == 2"
    run(program + "; assert len(jax.tree.leaves(fit.posterior)) == 5")
