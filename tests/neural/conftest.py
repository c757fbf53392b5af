import numpy as np
import pytest


@pytest.fixture
def generator():
    return pytest.importorskip("torch").Generator().manual_seed(0)


@pytest.fixture(scope="session")
def flipped():
    """Two separable classes with a tenth of the labels flipped: β* = 0.64 and I(X;Y) = 0.531 bits."""
    rng = np.random.default_rng(0)
    side = rng.integers(2, size=6000)
    x = rng.normal(size=(6000, 2))
    x[:, 0] += 12 * side
    return x, side ^ (rng.random(6000) < 0.1)
