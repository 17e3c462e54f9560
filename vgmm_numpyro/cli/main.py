"""`vgmm fit FILE`."""

import argparse
import dataclasses
import json
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import vgmm_numpyro as vg
from vgmm_numpyro.cli.reader import read_table
from vgmm_numpyro.families.covariance import COVARIANCES
from vgmm_numpyro.inference.ascent import DEFAULT_MAX_ITER

CHECK_FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130


def main(argv: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(argv)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", vg.ConvergenceWarning)  # _fit says it in its own terms.
            return _fit(options)
    except BrokenPipeError:  # The reader, such as `head`, has all that it wants.
        return 0
    except (OSError, ValueError) as error:
        _tell(f"error: {options.file}: {getattr(error, 'strerror', None) or error}")
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED


def _fit(options: argparse.Namespace) -> int:
    table, notes = read_table(options.file, options.columns, options.header)
    for note in notes:
        _tell(note)
    fit = vg.fit(
        table,
        options.components,
        covariance=options.covariance,
        max_iter=options.max_iter,
        seed=options.seed,
    )
    if not fit.converged:
        _tell(f"the fit did not converge in {fit.n_iter} iterations; raise --max-iter")
    if not options.json:
        print(fit.describe(), flush=True)
    check = vg.cross_check(fit, table) if options.check else None
    if options.json:
        print(json.dumps(_report(fit, check)))
    elif check is not None:
        print(f"\n{check}")
    return 0 if check is None or check.passed else CHECK_FAILED


def _report(fit: vg.Fit, check: "vg.CrossCheck | None") -> dict[str, Any]:
    report = {
        "n_rows": fit.n_rows,
        "columns": fit.columns,
        "n_components": fit.n_components,
        "n_active": fit.n_active,
        "n_clusters": fit.n_clusters,
        "covariance": fit.prior.covariance,
        "weights": fit.weights.tolist(),
        "means": fit.means.tolist(),
        "covariances": fit.covariances.tolist(),
        "elbo": fit.elbo,
        "converged": fit.converged,
    }
    if check is not None:
        report["cross_check"] = dataclasses.asdict(check) | {"passed": check.passed}
    return report


def _tell(message: str) -> None:
    print(f"vgmm: {message}", file=sys.stderr)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="vgmm", description="Bayesian Gaussian mixtures.")
    fit = parser.add_subparsers(required=True, metavar="COMMAND").add_parser(
        "fit",
        help="fit a mixture to the numeric columns of a file",
        description="Fit a mixture to the numeric columns of a file, and print its components.",
        epilog="Exit status: 0 on success, 1 if the cross-check fails, 2 for bad input.",
    )
    add = fit.add_argument
    add("file", type=Path, metavar="FILE", help="a CSV or other delimited text file")
    add("--components", type=int, metavar="K", help="the number of components (default: find it)")
    add("--columns", type=_names, metavar="A,B", help="columns to fit (default: all numeric ones)")
    add("--covariance", choices=[*COVARIANCES, "auto"], default="full", help="(default: full)")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row is names")
    add("--check", action="store_true", help="prove the fit against NumPyro's own ELBO")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    add("--seed", type=int, default=0, help="seeds the starts (default: %(default)s)")
    add(
        "--max-iter", type=int, default=DEFAULT_MAX_ITER, metavar="N", help="(default: %(default)s)"
    )
    return parser


def _names(text: str) -> list[str]:
    return list(dict.fromkeys(name.strip() for name in text.split(",")))
