import os
from pathlib import Path

import pytest

import betastar as bs
from comparison import assert_same


@pytest.fixture(scope="session")
def data():
    """The folder of real tables, which belong to others and are not shipped."""
    folder = os.environ.get("BETASTAR_DATA")
    if not folder:
        pytest.skip("BETASTAR_DATA is not set")
    return Path(folder)


@pytest.fixture
def round_trip(tmp_path):
    """Saves and loads a result, checks that nothing changed, and returns the copy."""

    def run(result):
        result.save(tmp_path / "result")
        loaded = bs.load(tmp_path / "result")
        assert_same(result, loaded)
        return loaded

    return run
