import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def data():
    """The folder of real tables, which belong to others and are not shipped."""
    folder = os.environ.get("BETASTAR_DATA")
    if not folder:
        pytest.skip("BETASTAR_DATA is not set")
    return Path(folder)
