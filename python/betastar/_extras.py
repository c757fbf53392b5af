"""Importing optional dependencies."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    """The module, or an ImportError that names the extra which installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        package = module.partition(".")[0]
        raise ImportError(f"this needs {package}; install it with: pip install 'betastar[{extra}]'") from error
