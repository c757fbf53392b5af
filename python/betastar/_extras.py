"""Importing the neural package's optional dependencies."""

from types import ModuleType

from ._checks import optional_import


def require(module: str, extra: str) -> ModuleType:
    return optional_import(module, extra, "this part of betastar.neural")
