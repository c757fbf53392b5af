"""The `betastar` command."""

from __future__ import annotations

import io
import os
import sys
import warnings
from collections.abc import Sequence

from .._gaussian import Gaussian
from . import gaussian
from .arguments import UsageError, parse, respell
from .commands import COMMANDS
from .inputs import read_input
from .outputs import check_outputs, to_json

__all__ = ["main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 0, 1 for bad input, 2 for bad usage, or 128 plus a signal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label need not fit the terminal's encoding
    try:
        _run(argv)
    except KeyboardInterrupt:
        return _fail("interrupted", 130)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        return 141
    except UsageError as error:
        return _fail(str(error), 2)
    except OSError as error:
        return _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), 1)
    except MemoryError as error:
        return _fail(str(error) or "out of memory", 1)
    except (ValueError, ImportError, OverflowError) as error:
        return _fail(str(error), 1)
    return 0


def _run(argv: Sequence[str] | None) -> None:
    arguments = parse(argv)
    check_outputs(arguments)
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", UserWarning)
        warnings.simplefilter("always", RuntimeWarning)
        joint = read_input(arguments, notes)
        if isinstance(joint, Gaussian):
            facts, text = gaussian.run(joint, arguments)
        else:
            facts, text = COMMANDS[arguments.command](joint, arguments)
    notes = [respell(note) for note in notes]
    cautions = list(dict.fromkeys(respell(str(warning.message)) for warning in caught))
    if arguments.json:
        text = to_json({**facts, "notes": notes, "warnings": cautions})
    if text:
        print(text, flush=True)
    for kind, messages in (("note", notes), ("warning", cautions)):
        for message in messages:
            _say(kind, message)


def _fail(message: str, status: int) -> int:
    _say("error", respell(message))
    return status


def _say(kind: str, message: str) -> None:
    print(f"betastar: {kind}: {' '.join(message.split())}", file=sys.stderr)
