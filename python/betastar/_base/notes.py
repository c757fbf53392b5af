"""Telling the caller what was left out of the input, or assumed about it."""

from .checks import warn

type Notes = list[str] | None


class InputWarning(UserWarning):
    """Part of the input was left out, or something was assumed about it. A `notes` list takes these remarks instead."""


def remark(message: str, notes: Notes) -> None:
    """Adds to the caller's `notes` if there are any, and otherwise warns at the line that called into betastar."""
    if notes is None:
        warn(message, InputWarning)
    else:
        notes.append(message)
