import os
import subprocess
import sys
import textwrap

import pytest

PRELUDE = """
import os, sys
import numpy as np

table = np.random.default_rng(0).gamma(0.5, size=(4000, 100))  # large enough to be shared among threads
start = np.random.default_rng(1).dirichlet(np.ones(16), len(table))

def iterate(table=table, iterations=3, **options):
    import betastar
    return betastar.blahut_arimoto(table, 0.01, start, iterations, **options).relevance
"""


@pytest.fixture
def fresh_process():
    """Runs a script that has `table` and `iterate`, and returns its output. It must succeed with nothing on stderr."""

    def run(script, **variables):
        inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
        done = subprocess.run(
            [sys.executable, "-c", PRELUDE + textwrap.dedent(script)],
            env=inherited | {"OPENBLAS_NUM_THREADS": "1"} | variables,
            capture_output=True,
            text=True,
            timeout=300,
            check=False,
        )
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    return run
