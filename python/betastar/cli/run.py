"""From the arguments to what is printed."""

import warnings
from argparse import Namespace

from .._base.runtime import call_with_threads
from .._data.joint import Joint
from . import gaussian
from .arguments import respell
from .commands import COMMANDS
from .inputs import read_input
from .outputs import check_outputs, to_json
from .rank import rank


def run(arguments: Namespace) -> tuple[str, list[str], list[str]]:
    """Do the command, and return its output, the notes on how the file was read, and the warnings."""
    return call_with_threads(lambda: _run(arguments), arguments.threads)


def _run(arguments: Namespace) -> tuple[str, list[str], list[str]]:
    check_outputs(arguments)
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        if arguments.command == "rank":
            facts, text = rank(arguments, notes)
        elif isinstance(joint := read_input(arguments, notes), Joint):
            facts, text = COMMANDS[arguments.command](joint, arguments)
        else:
            facts, text = gaussian.run(joint, arguments)
    notes = [respell(note) for note in notes]
    cautions = list(dict.fromkeys(respell(str(warning.message)) for warning in caught))
    if arguments.json:
        text = to_json({**facts, "notes": notes, "warnings": cautions})
    return text, notes, cautions
