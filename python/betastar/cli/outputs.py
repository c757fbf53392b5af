"""Writing JSON, CSV and pictures, and checking beforehand that they can be written."""

import csv
import io
import json
import math
import os
import re
from argparse import Namespace
from collections.abc import Callable, Hashable, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np
lazy from matplotlib.figure import Figure  # which needs no display

from .._base.checks import optional_import
from .arguments import UsageError, given
from .inputs import input_path

type Columns = Mapping[str, Any]  # equally long sequences by name

_OTHER_FORMATS = re.compile(
    r"(?i)\.(xls.?|ods|parquet|feather|arrow|np[yz]|mtx|mat|h5|pkl|gz|bz2|xz|zst|zip|png|svg|pdf)"
)
# A spreadsheet leaves a label alone if it starts with a letter, unless it is a truth value or a month and a number.
_CONVERTED = re.compile(
    r"(?i)\s*([\W\d]|(true|false|wahr|falsch|vrai|faux)\s*$|"
    r"(jan|feb|ma[ryi]|apr|ju[nl]|aug|sep|o[ck]t|nov|de[cz])[a-z]{0,6}\W*\d)"
)


def check_outputs(arguments: Namespace) -> None:
    """Refuse, before any work is done, an output that would replace the input or cannot be written."""
    source = input_path(arguments)
    taken: dict[object, str] = {_identity(0 if source == "-" else source): "the input"}
    for option, name in given(arguments, "output", "save", "plot").items():
        identity, path = _identity(name), Path(name)
        if identity in taken:
            raise UsageError(f"--{option} {name} would overwrite {taken[identity]}")
        taken[identity] = f"the file of --{option}"
        if name == "-" or path.is_dir():
            raise UsageError(f"--{option} needs the name of a file, not {name!r}")
        if not path.parent.is_dir():
            raise UsageError(f"--{option} {name}: there is no folder {path.parent}")
        if option == "output" and _OTHER_FORMATS.fullmatch(path.suffix):
            raise UsageError(f"--output cannot write a {path.suffix} file; end the name in .csv, .tsv or .json")
        if option == "plot":
            formats = optional_import(
                "matplotlib.backend_bases", "cli", "--plot"
            ).FigureCanvasBase.get_supported_filetypes()
            if path.suffix[1:].lower() not in formats:
                raise UsageError(f"--plot {name}: the name must end in a picture format such as .png, .svg or .pdf")


def _identity(file: str | int) -> object:
    try:
        status = os.stat(file)
    except OSError:
        return os.path.realpath(str(file))
    return status.st_dev, status.st_ino


def to_json(facts: object) -> str:
    """Strict JSON, in which a number that is not finite is null."""
    return json.dumps(_plain(facts), indent=2, allow_nan=False)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, Mapping):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value


def label_text(label: Hashable) -> str:
    if isinstance(label, tuple):
        return "/".join(map(label_text, label))
    return "(missing)" if label is None else str(label)


def write_columns(name: str, columns: Columns, labels: Sequence[Hashable] | None = None) -> None:
    """Write numbers by column, after a first column "x" of labels if there are any."""
    as_json = name.lower().endswith(".json")
    with open(name, "w", encoding="utf-8", newline="") as file:
        if labels is not None:
            columns = {"x": labels if as_json else list(map(_spreadsheet_text, labels)), **columns}
        if as_json:
            print(to_json(columns), file=file)
        else:
            _write_csv(file, columns, "\t" if name.lower().endswith(".tsv") else ",")


def to_csv(columns: Columns) -> str:
    text = io.StringIO()
    _write_csv(text, columns)
    return text.getvalue().rstrip()


def _write_csv(file: IO[str], columns: Columns, delimiter: str = ",") -> None:
    # A spreadsheet may split a line at another delimiter. Quotes guard the labels, which start it, but not a heading.
    headings = [re.sub(r"([,;\t\r\n])(?=[\s\"]*[-=+@])", r"\1'", name) for name in columns]
    csv.writer(file, delimiter=delimiter, lineterminator="\n").writerow(headings)
    splits = re.search("[,;\t]", "".join(columns.get("x", ())))
    quoting: Any = csv.QUOTE_NONNUMERIC if splits else csv.QUOTE_MINIMAL
    writer = csv.writer(file, delimiter=delimiter, lineterminator="\n", quoting=quoting)
    writer.writerows(zip(*columns.values(), strict=True))


def _spreadsheet_text(label: Hashable) -> str:
    """The label, behind an apostrophe if a spreadsheet would run it as a formula or make a number or date of it."""
    text = label_text(label).replace("\r", " ")
    if isinstance(label, int | float) or (text.isdecimal() and len(text) < 12 and text == str(int(text))):
        return text
    return "'" + text if _CONVERTED.match(text) else text


def save_and_plot(result: Any, arguments: Namespace, *panels: Callable[..., object]) -> None:
    """Write the files of --save and --plot. Each panel draws on the axes that it is given."""
    if arguments.save:
        result.save(arguments.save)
    if panels and arguments.plot:
        figure = Figure(figsize=(1 + 5.4 * len(panels), 4.8), dpi=150, layout="constrained")
        for draw, ax in zip(panels, figure.subplots(1, len(panels), squeeze=False)[0], strict=True):
            draw(ax)
        figure.savefig(arguments.plot)
