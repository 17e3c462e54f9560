"""`vgmm fit`, `vgmm predict` and `vgmm compare`. Each returns an exit status."""

import dataclasses
import json
import sys
import warnings
from argparse import Namespace
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

import vgmm_numpyro as vg
from vgmm_numpyro.data.table import ERRORS
from vgmm_numpyro.distributions.covariance import FORMS, LOW_RANK
from vgmm_numpyro.frontends.cli.checks import (
    require_among,
    require_safe_outputs,
    require_valid_model,
)
from vgmm_numpyro.frontends.cli.inputs import extras_in, reading, rows_to_fit, tell
from vgmm_numpyro.frontends.cli.new_rows import data_for, extras_for, groups_for
from vgmm_numpyro.io.tables.cells import as_text
from vgmm_numpyro.io.tables.columns import categories
from vgmm_numpyro.io.tables.sheet import distinct
from vgmm_numpyro.io.tables.writing import write_csv, write_parquet
from vgmm_numpyro.parts.components.gaussian.draws import WIDEST_EXPORT
from vgmm_numpyro.support.archive import replacing

CHECK_FAILED = 1


def fit(options: Namespace) -> int:
    require_valid_model(options)
    require_safe_outputs(options, "save", "plot", "report", "checkpoint")
    table, by_row = rows_to_fit(options)
    settings = _settings(options, "max_iter", "progress", "checkpoint")
    with warnings.catch_warnings():  # It is said below, in the command's terms.
        warnings.simplefilter("ignore", vg.ConvergenceWarning)
        result = vg.fit(table, **settings, **by_row).with_clusters(options.clusters)
    if not result.converged:
        tell(f"the fit did not converge in {result.n_iter} iterations; raise --max-iter")
    if options.save:
        result.save(options.save)
    if options.plot:
        figure = vg.plots.overview(
            result, table, **{n: a for n, a in by_row.items() if n != "labels"}
        )
        _save_picture(figure, options.plot)
    check = None
    if options.check or options.report:
        tell("cross-checking against NumPyro")
        check = vg.cross_check(result, table, **by_row)
    if options.report:
        title = "Standard input" if options.file == "-" else Path(options.file).name
        vg.write_report(result, table, options.report, title=title, check=check, **by_row)
    shown = check if options.check else None
    if options.json:
        print(json.dumps(_as_json(result, shown)))
    else:
        print(result.describe() + ("" if shown is None else f"\n\n{shown}"))
    if check is None or check.passed:
        return 0
    tell("the cross-check failed")
    return CHECK_FAILED


def predict(options: Namespace) -> int:
    require_safe_outputs(options, "output")
    model = vg.load(options.model)
    model = model if options.clusters is None else model.with_clusters(options.clusters)
    with reading(options) as (sheet, notes):
        asked = extras_for(model, options)
        rows, numbers, others, table = data_for(
            model, sheet, [*chain(*asked.values())], options, notes
        )
        extras = extras_in(sheet, rows, asked, numbers, others, notes)
        groups = None
        if options.groups is not None:
            names = categories(sheet, sheet.find(options.groups), rows, notes, False)
            groups = groups_for(model, list(map(str, names)), notes)
        elif model.groups:
            notes.append("without --groups, each row counts as from a new group")
    chances = model.cluster_proba(table, groups=groups, **extras)
    clusters = chances.argmax(1)
    added: dict[str, Any] = {"cluster": clusters}
    if model.prior.classes and not model.cut:
        classes = list(map(as_text, model.cluster_names))
        added["class"] = [classes[cluster] for cluster in clusters]
    added["probability"] = chances.max(1)
    has_values = ~np.isnan(table.values).all(1)
    added["log_density"] = np.where(
        has_values, model.log_prob(table, groups=groups, **extras), np.nan
    )
    if ERRORS in extras:
        true = model.denoise(table, groups=groups, return_std=True, **extras)
        for j, name in enumerate(table.names or ()):
            if j not in model.prior.levels.categorical:
                added[f"{name}_denoised"], added[f"{name}_denoised_std"] = (
                    a[:, j].astype(float) for a in true
                )
    if taken := [name for name in added if name in sheet.columns]:
        tell(f"the file already has {', '.join(map(repr, taken))}, so the new names are numbered")
    parquet = options.output is not None and options.output.suffix.lower() != ".csv"
    own: list[Any] = [
        column if parquet and column.arrow is not None else (numbers | others).get(name, column)
        for name, column in sheet.columns.items()
    ]
    columns = dict(zip(distinct([*sheet.columns, *added]), [*own, *added.values()], strict=True))
    if options.output is None:
        write_csv(sys.stdout.buffer, columns, rows)
    else:
        with replacing(options.output) as output:
            (write_parquet if parquet else write_csv)(output, columns, rows)
    return 0


def compare(options: Namespace) -> int:
    from vgmm_numpyro.diagnostics.compare import ALL_METHODS  # It is slow to import.

    require_valid_model(options)
    if options.methods is not None:
        require_among("--methods", options.methods, list(ALL_METHODS))
    require_safe_outputs(options, "plot")
    table, by_row = rows_to_fit(options)
    methods = {} if options.methods is None else {"methods": options.methods}
    tell("comparing; each method first compiles for a few seconds")
    comparison = vg.compare(table, **methods, **_settings(options), **by_row)
    if options.plot:
        _save_picture(comparison.plot(vg.plots.blank_figure().subplots()).figure, options.plot)
    print(
        comparison.table.to_json(orient="index", double_precision=15)
        if options.json
        else comparison
    )
    return 0


def _settings(options: Namespace, *more: str) -> dict[str, Any]:
    names = ("components", "covariance", "tails", "vary", "categorical", "seed", *more)
    prior = vg.Prior(design_effect=options.design_effect)
    return {name: getattr(options, name) for name in names} | {"prior": prior}


def _save_picture(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _as_json(result: vg.Fit, check: "vg.CrossCheck | None") -> dict[str, Any]:
    plain = ("n_rows", "columns", "n_components", "n_active", "n_clusters", "elbo", "converged")
    form, has_factors = FORMS[result.prior.covariance], result.prior.covariance == LOW_RANK
    lean = has_factors or (not form.correlated and len(result.prior.resolution) > WIDEST_EXPORT)
    arrays = ["weights", "means", "variances" if lean else "covariances"]
    arrays += ["ranks", "loadings"] * has_factors + ["classes"] * bool(result.prior.classes)
    arrays += ["tail_dof"] * (result.prior.tail_dof is not None)  # JSON has no infinity.
    report = {name: getattr(result, name) for name in plain}
    report |= {"covariance": result.prior.covariance, "tails": result.prior.tails}
    report["design_effect"] = result.design_effect
    if result.groups:
        report["groups"], arrays = result.groups, [*arrays, "group_weights", "group_means"]
    if result.prior.levels:
        report["numeric_columns"], report["relevance"] = result.numeric_columns, result.relevance
        report["levels"] = {name: own.to_dict("list") for name, own in result.levels.items()}
    for keyword, own in result.prior.covariates.items():
        report[keyword] = own.labels
    arrays += ["slopes", "intercepts"] * bool(result.prior.mean_covariates)
    arrays += ["weight_slopes"] * bool(result.prior.weight_covariates)
    report |= {name: getattr(result, name).tolist() for name in arrays}
    if check is not None:
        report["cross_check"] = dataclasses.asdict(check) | {"passed": check.passed}
    return report
