"""The command line's grammar. An option has the name of the library's keyword, and its default if left out."""

import argparse
import re
from collections.abc import Sequence
from typing import Any, NoReturn

import betastar as bs

SOLVER_OPTIONS = ("clusters", "alpha", "threads", "seed", "time_limit")
FILE_OPTIONS = ("header", "totals", "decimal", "delimiter", "encoding", "sheet", "skip")
TABLE_OPTIONS = ("label_columns", "blank_as_zero")
RECORD_OPTIONS = (
    "weight",
    "weights_are_counts",
    "missing",
    "na",
    "x_bins",
    "y_bins",
    "given",
    "given_bins",
    "gaussian",
    "targets",
)


class UsageError(Exception):
    """The arguments are wrong, whatever the file holds."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(f"{message} (see {self.prog} --help)")


class _Version(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: Any) -> None:
        bs.show_config()
        parser.exit()


class _ColumnBins(argparse.Action):
    """One setting for all columns, or a dict of those that were given as COLUMN=SETTING."""

    def __call__(self, parser: argparse.ArgumentParser, found: argparse.Namespace, text: Any, *_: Any) -> None:
        name, named, setting = text.rpartition("=")
        earlier = getattr(found, self.dest)
        if earlier is not None and bool(named) != isinstance(earlier, dict):
            raise argparse.ArgumentError(self, "give either one setting, or COLUMN=SETTING for each column")
        try:
            setattr(found, self.dest, {**(earlier or {}), name: _bins(setting)} if named else _bins(setting))
        except argparse.ArgumentTypeError as error:
            raise argparse.ArgumentError(self, str(error)) from None


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    parser = _Parser(
        prog="betastar",
        description="The Information Bottleneck: maximise I(Z;Y) - beta I(Z;X). Information is in bits.",
        epilog="Try: betastar report --example",
    )
    parser.add_argument("--version", action=_Version, nargs=0, help="show the version, instruction set and threads")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    def command(name: str, summary: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)

    threshold = command("threshold", "find beta*, above which nothing is learned")
    threshold.add_argument("--method", choices=["auto", "brent", "bisection"], help="how to search (default: auto)")
    threshold.add_argument(
        "--certify",
        action=argparse.BooleanOptionalAction,
        help="work harder on the proved upper bound, or skip the proof",
    )
    _add_common(threshold, output="the witness")

    solve = command("solve", "find the best encoder at one beta, rate or relevance")
    target = solve.add_mutually_exclusive_group(required=True)
    target.add_argument("--beta", type=float, metavar="B", help="the price of a bit of rate, from 0 to 1")
    target.add_argument("--tishby-beta", type=float, metavar="B", help="1 / beta, as in min I(Z;X) - B I(Z;Y)")
    target.add_argument("--rate", type=float, metavar="BITS", help="the most I(Z;X)")
    target.add_argument("--relevance", type=float, metavar="BITS", help="the least I(Z;Y)")
    _add_common(solve, output="the encoder", clusters=True, plot="the encoder")

    frontier = command("frontier", "trace the best relevance at every rate, as CSV or JSON")
    frontier.add_argument("--betas", type=float, nargs="+", metavar="B", help="these points (default: adaptive)")
    _add_common(frontier, output="the points", clusters=True, plot="the frontier")

    report = command("report", "summarise beta*, what is learned first, and the knee")
    report.add_argument("--confidence", type=float, metavar="P", help="the level of the interval (default: 0.95)")
    report.add_argument("--exact", action="store_true", help="take the counts for the population, not for a sample")
    _add_common(report, output="the frontier's points", clusters=True, plot="the frontier and the knee's encoder")

    _add_rank(command("rank", "rank the columns of records by held-out bits about a target, and group each"))

    arguments = parser.parse_args(argv)
    if arguments.example == (arguments.file is not None):
        commands.choices[arguments.command].error("give either FILE, before any --x or --y, or --example")
    return arguments


def _add_rank(parser: argparse.ArgumentParser) -> None:
    parser.set_defaults(example=False, save=None, ordered="auto")
    add = parser.add_argument
    add("file", metavar="FILE", help="records (CSV, TSV, Parquet, xlsx); - is stdin")
    add("--y", required=True, metavar="COLUMN", help="the target, by name or number from 1")
    add("--x", nargs="+", action="extend", metavar="COLUMN", help="the columns to rank (default: all others)")
    add("--max-groups", type=_positive, default=8, metavar="K", help="use at most K groups for a column (default: 8)")
    add("--min-share", type=float, default=0.0, metavar="S", help="the least share of the records in a group")
    add("--ordered", action="store_const", const=True, help="never take numbers or times as categories")
    add("--target-type", choices=["auto", "classes", "continuous"], default="auto", help="what a numeric target holds")
    add("--target-bins", type=_bins, default=5, metavar="N|A,B,..", help="cut a continuous target (default: 5 classes)")
    add("--na", action="append", metavar="TEXT", help="a label that also means missing; may be repeated")
    add("--threads", type=_positive, metavar="N", help="use at most N threads")
    add("--seed", type=int, default=0, metavar="N", help="the random seed, which is fixed by default")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON, with all the values of each group")
    add("-o", "--output", metavar="FILE", help="write the ranking as CSV, unless FILE ends in .json or .tsv")
    add("--plot", metavar="FILE", help="draw the ranking and the best column's groups (.png, .svg or .pdf)")
    _add_file_options(parser)


def _add_common(parser: argparse.ArgumentParser, output: str, clusters: bool = False, plot: str | None = None) -> None:
    parser.add_argument("file", nargs="?", metavar="FILE", help="a table, or records with --x and --y; - is stdin")
    parser.add_argument("--example", action="store_true", help="use eye and hair colour in Caithness, not a file")

    add = parser.add_argument_group("solver").add_argument
    if clusters:
        add("--clusters", type=int, metavar="K", help="use at most K clusters")
    add("--alpha", type=float, metavar="A", help="1 is the standard bottleneck (default), 0 the deterministic one")
    add("--threads", type=_positive, metavar="N", help="use at most N threads")
    add("--seed", type=int, metavar="N", help="the random seed, which is fixed by default")
    add("--time-limit", type=float, metavar="SECONDS", help="stop solving then, with the best result so far")

    add = parser.add_argument_group("output").add_argument
    add("--json", action="store_true", help="print JSON")
    add("-o", "--output", metavar="FILE", help=f"write {output} as CSV, unless FILE ends in .json or .tsv")
    add("--save", metavar="FILE", help="save the whole result, for betastar.load")
    if plot:
        add("--plot", metavar="FILE", help=f"draw {plot} (.png, .svg or .pdf)")

    add = parser.add_argument_group("records (CSV, TSV, Parquet, xlsx)").add_argument
    add("--x", nargs="+", action="extend", metavar="COLUMN", help="what is compressed, by name or number from 1")
    add("--y", nargs="+", action="extend", metavar="COLUMN", help="what is predicted")
    add("--given", nargs="+", action="extend", metavar="COLUMN", help="what is known anyway: relevance is I(Z;Y|S)")
    add("--weight", metavar="COLUMN", help="how much each record counts")
    add("--weights-are-counts", action="store_const", const=True, help="a record stands for that many samples")
    add("--missing", choices=["drop_y", "keep", "drop", "error"], help="what to do with empty cells (default: drop_y)")
    add("--na", action="append", metavar="TEXT", help="a label that also means missing; may be repeated")
    for name in ("x", "y", "given"):
        meaning = f"cut {name} into N bins, at A, B, .. or not; repeat it with COLUMN= in front for each column"
        add(f"--{name}-bins", action=_ColumnBins, metavar="N|A,B,..|labels", help=meaning)
    add("--gaussian", action="store_const", const=True, help="take the numbers for samples of a Gaussian pair")
    add("--targets", type=float, nargs="*", metavar="W", help="each --y is a target of its own, with these weights")

    add = parser.add_argument_group("tables (CSV, TSV, xlsx, .npy, sparse .npz, .mtx)").add_argument
    add("--label-columns", type=int, metavar="N", help="how many columns on the left are labels")
    add("--blank-as-zero", action="store_const", const=True, help="read an empty cell as 0")
    _add_file_options(parser)


def _add_file_options(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("where a file is ambiguous").add_argument
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--totals", choices=["drop", "keep"], help="what to do with rows or columns that look like totals")
    add("--decimal", choices=[".", ","], metavar="MARK", help="the decimal mark, . or ,")
    add("--delimiter", metavar="CHAR", help="the character between cells, or tab, or space")
    add("--encoding", metavar="NAME", help="the text's encoding (default: utf-8)")
    add("--sheet", metavar="NAME", help="the workbook's sheet")
    add("--skip", type=int, metavar="LINES", help="pass over the first lines")


def _positive(text: str) -> int:
    if not text.isdecimal() or not int(text):
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number above 0")
    return int(text)


def _bins(text: str) -> int | list[float] | list[str] | str:
    if text == "labels":
        return text
    if re.match(r"\d{4}-\d\d-\d\d", text):
        return text.strip(",").split(",")
    try:
        return _positive(text) if text.isdecimal() else [float(cut) for cut in text.strip(",").split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError(f"{text!r} is neither a number of bins nor cut points") from None


def given(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """Those of the named options that the user gave."""
    return {name: value for name in names if (value := getattr(arguments, name, None)) is not None}


def respell(message: str) -> str:
    """The library's message with its keywords spelled as options."""

    def flag(match: re.Match[str]) -> str:
        name, value = match[1].replace("_", "-"), match[2]
        if value in ("True", "False"):
            return f"--{name}" if value == "True" else f"--no-{name}"
        return f"--{name} " + (value if name == "decimal" or value == "''" else value.strip("'"))

    message = re.sub(r"`(\w+)=([^`]+)`", flag, message)
    message = re.sub(r"`?\bclusters=`?(?![\w])", "--clusters", message)
    return re.sub(r"\b(tishby_beta|time_limit)\b", lambda match: "--" + match[1].replace("_", "-"), message)
