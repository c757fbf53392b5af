"""The `betastar` command."""

import io
import os
import sys
from collections.abc import Sequence

# These are lazy so that Ctrl-C is handled while they load, and so that --help does not wait for NumPy.
lazy from .arguments import UsageError, parse, respell
lazy from .run import run as run_command

__all__ = ["main"]

# The libraries behind NumPy's and SciPy's linear algebra read these when they are loaded.
_BLAS_THREADS = ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


def main(argv: Sequence[str] | None = None) -> int:
    """Run one command, and return the exit status: 0, 1 for bad input, 2 for bad usage, or 128 plus a signal."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a label need not fit the terminal's encoding
    try:
        return _run(argv)
    except KeyboardInterrupt:
        _say("error", "interrupted")
        return 130


def _run(argv: Sequence[str] | None) -> int:
    try:
        arguments = parse(argv)
        if arguments.threads and "numpy" not in sys.modules:
            os.environ.update(dict.fromkeys(_BLAS_THREADS, str(arguments.threads)))
        text, notes, cautions = run_command(arguments)
        if text:
            print(text, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush would complain
        return 141
    except (UsageError, OSError, MemoryError, ValueError, ImportError, OverflowError) as error:
        _say("error", respell(_cause(error)))
        return 2 if isinstance(error, UsageError) else 1
    for kind, messages in (("note", notes), ("warning", cautions)):
        for message in messages:
            _say(kind, message)
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.filename:
        return f"{error.filename}: {error.strerror}"
    return str(error) or ("out of memory" if isinstance(error, MemoryError) else repr(error))


def _say(kind: str, message: str) -> None:
    print(f"betastar: {kind}: {' '.join(message.split())}", file=sys.stderr)
