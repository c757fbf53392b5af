"""Every Python example in the README, the docs and the docstrings runs."""

import doctest
import importlib
import os
import pkgutil
import re
import sys
import textwrap
from pathlib import Path

import pytest

import betastar

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
OPTIONAL = {
    "duckdb",
    "matplotlib",
    "openpyxl",
    "pandas",
    "polars",
    "pyarrow",
    "sklearn",
    "threadpoolctl",
    "torch",
    "tqdm",
}
BLOCK = re.compile(r"^( *)```python *\n(.*?)^\1```", re.MULTILINE | re.DOTALL)


def modules(path, prefix):
    """The package's modules, found without importing those that need an optional package."""
    for module in pkgutil.iter_modules([str(path)]):
        if module.ispkg:
            yield prefix + module.name
            yield from modules(path / module.name, f"{prefix}{module.name}.")
        elif module.name != "__main__" and (path / f"{module.name}.py").exists():
            yield prefix + module.name


def skip_if_optional(error):
    cause = error
    while cause is not None:
        if isinstance(cause, ModuleNotFoundError) and (cause.name or "").partition(".")[0] in OPTIONAL:
            pytest.skip(f"needs {cause.name}")
        cause = cause.__cause__


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")
    yield
    if "matplotlib.pyplot" in sys.modules:
        sys.modules["matplotlib.pyplot"].close("all")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page_runs(page):
    text = page.read_text()
    if "from_pretrained(" in text and not os.environ.get("BETASTAR_DOWNLOADS"):
        pytest.skip("downloads a model, and BETASTAR_DOWNLOADS is not set")
    blocks = list(BLOCK.finditer(text))
    assert len(blocks) == len(re.findall(r"^ *```python", text, re.MULTILINE)), "a block is not closed"
    namespace = {"__name__": "__main__"}
    for block in blocks:
        # The padding makes a traceback give the page's own line numbers.
        source = "\n" * text.count("\n", 0, block.start(2)) + textwrap.dedent(block[2])
        try:
            exec(compile(source, str(page), "exec"), namespace)
        except ImportError as error:
            skip_if_optional(error)
            raise


@pytest.mark.parametrize("name", ["betastar", *modules(Path(betastar.__file__).parent, "betastar.")])
def test_docstrings_hold(name):
    try:
        module = importlib.import_module(name)
        for example in doctest.DocTestFinder().find(module):
            doctest.DebugRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE).run(example)
    except ImportError as error:
        skip_if_optional(error)
        raise
    except doctest.UnexpectedException as failure:
        skip_if_optional(failure.exc_info[1])
        raise failure.exc_info[1] from None
    except doctest.DocTestFailure as failure:
        pytest.fail(f"{failure.test.name}: {failure.example.source}gave {failure.got}instead of {failure.example.want}")


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_links_lead_somewhere():
    broken = []
    for page in [*PAGES, ROOT / "CHANGELOG.md"]:
        for link in re.findall(r"\]\(([^\s():]+)\)", page.read_text()):
            path, _, anchor = link.partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {link}")
    assert not broken
