"""The options of `vgmm`."""

import argparse
import codecs
import csv
from pathlib import Path
from typing import Any

from vgmm_numpyro.distributions.covariance import FORMS
from vgmm_numpyro.parts.compose import TAILS

_EXAMPLES = """examples:
  vgmm fit measurements.xlsx --report report.html
  vgmm fit measurements.csv --groups site --save model.vgmm
  vgmm predict model.vgmm more.csv --groups site --output clustered.csv
  vgmm compare measurements.csv --components 3

exit status: 0 on success, 1 if the cross-check fails, 2 for bad input, 70 for a bug in vgmm"""


def parser() -> argparse.ArgumentParser:
    top = argparse.ArgumentParser(
        prog="vgmm",
        description="Find clusters in a table, with a Bayesian Gaussian mixture.",
        epilog=_EXAMPLES,
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    top.add_argument("--version", action=_Version, nargs=0, help="print the version and exit")
    commands = top.add_subparsers(required=True, metavar="COMMAND", dest="command")

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(
            name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}."
        )

    fit = command("fit", "fit a mixture to a file's numeric columns, and print its components")
    _input(fit)
    _model(fit).add_argument(
        "--max-iter", type=int, metavar="N", help="the most iterations (default: 1000)"
    )
    add = fit.add_argument_group("output").add_argument
    _clusters(add)
    add("--check", action="store_true", help="prove the fit against NumPyro's own ELBO")
    add("--json", action="store_true", help="print one JSON object instead of the table")
    add("--save", type=Path, metavar="MODEL", help="save the fit, for vgmm predict or vg.load")
    add("--plot", type=Path, metavar="PICTURE", help="draw the clusters, as .png, .svg or .pdf")
    add("--report", type=Path, metavar="PAGE", help="write an HTML page with plots and intervals")
    add("--checkpoint", type=Path, metavar="PATH", help="keep progress here, and resume from it")
    add(
        "--progress",
        action=argparse.BooleanOptionalAction,
        help="show a bar on standard error (default: on a terminal)",
    )

    predict = command("predict", "add each row's cluster, its probability and the log density")
    predict.add_argument("model", type=Path, metavar="MODEL", help="a file from vgmm fit --save")
    _input(predict)
    predict.set_defaults(weights=None, labels=None, categorical=None)
    _clusters(predict.add_argument)
    predict.add_argument(
        "-o",
        "--output",
        type=Path,
        metavar="PATH",
        help="a .csv or .parquet file (default: CSV on standard output)",
    )

    compare = command("compare", "run the closed form, SVI and NUTS on one model, side by side")
    _input(compare)
    _model(compare)
    add = compare.add_argument_group("output").add_argument
    add(
        "--methods",
        type=_names,
        metavar="A,B",
        help="from cavi, svi, natural, auto_normal and nuts (default: all)",
    )
    add("--json", action="store_true", help="print one JSON object instead of the table")
    add("--plot", type=Path, metavar="PICTURE", help="draw each ELBO against time")
    return top


def _input(command: argparse.ArgumentParser) -> None:
    command.add_argument(
        "file",
        metavar="FILE",
        help="CSV, TSV, xlsx, a Parquet file or folder, or - for standard input",
    )
    add = command.add_argument_group("input").add_argument
    add(
        "--columns",
        type=_names,
        metavar="A,B",
        help="the columns to use (default: the model's, or all numeric ones)",
    )
    add("--groups", metavar="COLUMN", help="each row's group, such as its site or patient")
    for option, meaning in (
        ("--mean-covariates", "columns that the components' means are linear in"),
        ("--weight-covariates", "columns that the components' weights depend on"),
        ("--errors", "the known standard deviation of each fitted column, in their order"),
    ):
        add(option, type=_names, metavar="A,B", help=meaning)
    add(
        "--header",
        action=argparse.BooleanOptionalAction,
        help="whether there is a row of names (default: detect)",
    )
    add(
        "--separator",
        type=_character,
        metavar="CHAR",
        help="between cells, or 'tab' (default: detect)",
    )
    add(
        "--decimal",
        choices=[".", ","],
        metavar="MARK",
        help="the decimal mark, . or , (default: detect)",
    )
    add("--encoding", type=_encoding, metavar="NAME", help="such as cp1250 (default: detect)")
    add(
        "--summaries",
        choices=["skip", "keep"],
        help="rows that look like totals or means (default: skip, or stop if in doubt)",
    )
    add("--sheet", metavar="NAME", help="of a workbook (default: the one with most numbers)")


def _clusters(add: Any) -> None:
    add("--clusters", type=int, metavar="N", help="join the components into so many clusters")


def _model(command: argparse.ArgumentParser) -> Any:
    group = command.add_argument_group("model")
    add = group.add_argument
    add(
        "--components",
        type=int,
        metavar="K",
        help="the number of components (default: find it, or one for each label)",
    )
    add(
        "--covariance",
        choices=[*FORMS, "auto"],
        metavar="TYPE",
        help="%(choices)s (default: full, or low_rank or diagonal for a wide table)",
    )
    add("--tails", choices=[*TAILS, "auto"], metavar="KIND", help="%(choices)s (default: gaussian)")
    add(
        "--categorical",
        type=_names,
        metavar="A,B",
        help="columns of categories, besides those of 0 and 1; '' reads those as numbers",
    )
    add("--weights", metavar="COLUMN", help="how many times each row counts")
    add(
        "--design-effect",
        type=float,
        metavar="M",
        help="so many rows count as one (default: estimate it)",
    )
    add("--labels", metavar="COLUMN", help="each row's class, left empty where it is unknown")
    add(
        "--vary",
        type=_names,
        metavar="WHAT",
        help="by group: weights, means or weights,means (the default)",
    )
    add("--seed", type=int, default=0, metavar="N", help="seeds the starts (default: 0)")
    return group


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        from importlib import metadata  # It is slow to import.

        print(f"vgmm {metadata.version('vgmm-numpyro')}")
        parser.exit()


def _names(text: str) -> list[str]:
    """Split at commas. A name that holds one goes in double quotes."""
    return [name.strip() for name in next(csv.reader([text], skipinitialspace=True), [])]


def _character(text: str) -> str:
    text = "\t" if text in ("tab", "\\t") else text
    if len(text) != 1 or text in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} cannot separate cells; give one character")
    return text


def _encoding(name: str) -> str:
    try:
        "".encode(name)
    except LookupError, ValueError:
        raise argparse.ArgumentTypeError(f"{name!r} is not a known encoding of text") from None
    return codecs.lookup(name).name.removesuffix("-sig")
