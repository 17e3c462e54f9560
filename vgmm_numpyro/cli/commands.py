"""`vgmm fit`, `vgmm predict` and `vgmm compare`. Each returns an exit status."""

import dataclasses
import json
import sys
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

import numpy as np

import vgmm_numpyro as vg
from vgmm_numpyro.archive import replacing
from vgmm_numpyro.cli.inputs import reading, require_safe_outputs, rows_to_fit, tell
from vgmm_numpyro.data.table import Table, column_labels
from vgmm_numpyro.errors import InputError
from vgmm_numpyro.files.columns import Columns
from vgmm_numpyro.files.formats import as_text
from vgmm_numpyro.files.writing import write_rows

CHECK_FAILED = 1


def fit(options: Namespace) -> int:
    require_safe_outputs(options, "save", "plot", "report", "checkpoint")
    table, by_row = rows_to_fit(options)
    settings = _settings(options, "max_iter", "progress", "checkpoint")
    with warnings.catch_warnings():
        warnings.simplefilter(
            "ignore", vg.ConvergenceWarning
        )  # Said below, in the command's terms.
        result = vg.fit(table, **settings, **by_row)
    if not result.converged:
        tell(f"the fit did not converge in {result.n_iter} iterations; raise --max-iter")
    if options.save:
        result.save(options.save)
    if options.plot:
        figure = vg.plots.overview(
            result, table, groups=by_row.get("groups"), sample_weight=by_row.get("sample_weight")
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
    suffix = options.output.suffix.lower() if options.output else ".csv"
    if suffix not in (".csv", ".parquet", ".pq"):
        raise InputError(f"--output {options.output} must end in .csv or .parquet")
    model = vg.load(options.model)
    with reading(options) as file:
        table, groups = _rows_for(model, file, options), _groups_for(model, file, options.groups)
    chances = model.cluster_proba(table, groups=groups)
    clusters = chances.argmax(1)
    added: dict[str, Any] = {"cluster": clusters}
    if model.prior.classes:
        names = list(map(as_text, model.cluster_names))
        added["class"] = [names[cluster] for cluster in clusters]
    added["probability"] = chances.max(1)
    has_values = ~np.isnan(table.values).all(1)
    added["log_density"] = np.where(has_values, model.log_prob(table, groups=groups), np.nan)
    if (np.diff(np.array(file.sheet.lines)[file.kept]) > 1).any():
        tell("empty rows are dropped, so the output's rows may not line up with the file's")
    if taken := [name for name in added if name in file.names]:
        tell(f"the file already has {', '.join(map(repr, taken))}, so the new names are numbered")
    if options.output is None:
        write_rows(sys.stdout.buffer, file, added, parquet=False)
    else:
        with replacing(options.output) as output:
            write_rows(output, file, added, parquet=suffix != ".csv")
    return 0


def compare(options: Namespace) -> int:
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
    return {n: getattr(options, n) for n in ("components", "covariance", "vary", "seed", *more)}


def _save_picture(figure: Any, path: Path) -> None:
    with replacing(path) as file:
        figure.savefig(file, format=path.suffix[1:].lower(), dpi=150)


def _rows_for(model: vg.Fit, file: Columns, options: Namespace) -> Table:
    """The model's columns by name, or by position if either side has no names."""
    unnamed = list(model.columns or ()) == column_labels(None, model.means.shape[1])
    by_name = model.columns and not unnamed and file.sheet.has_header
    by_name = by_name and set(options.columns or model.columns or ()) == set(model.columns or ())
    wanted = list(map(str, model.columns)) if by_name and model.columns else options.columns
    table = file.measurements(wanted, [options.groups])
    names, needed = table.names or (), model.means.shape[1]
    if len(names) != needed:
        raise InputError(f"the model has {needed} columns, not {list(names)}; pass --columns")
    if not by_name:
        file.notes.append(f"took {list(names)} as the model's {list(model.columns or ['columns'])}")
    return table


def _groups_for(model: vg.Fit, file: Columns, column: str | None) -> list[Any] | None:
    if column is None:
        file.notes += ["without --groups, each row counts as from a new group"] * bool(model.groups)
        return None
    fitted = {as_text(name): name for name in model.groups}
    names = file.categories(column, unknown_allowed=False)
    if fitted and (new := sorted(map(str, set(names) - set(fitted)))):
        file.notes.append(f"the model has not seen {len(new):,} of the groups, such as {new[0]!r}")
    return [fitted.get(str(name)) for name in names]


def _as_json(result: vg.Fit, check: "vg.CrossCheck | None") -> dict[str, Any]:
    plain = ("n_rows", "columns", "n_components", "n_active", "n_clusters", "elbo", "converged")
    arrays = ["weights", "means", "covariances"] + ["classes"] * bool(result.prior.classes)
    report = {name: getattr(result, name) for name in plain} | {
        "covariance": result.prior.covariance
    }
    if result.groups:
        report["groups"], arrays = result.groups, [*arrays, "group_weights", "group_means"]
    report |= {name: getattr(result, name).tolist() for name in arrays}
    if check is not None:
        report["cross_check"] = dataclasses.asdict(check) | {"passed": check.passed}
    return report
