"""Seeded odd input gives a right answer or a clear error. Under the sanitizers these also check the core's reads."""

import numpy as np
import pytest
import scipy.sparse as sp

import betastar as bs
import oracles

SIDES = [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 33]  # on both sides of each vector width
TYPES = ["?", "i1", "u2", ">i4", "i8", "u8", "f2", "f4", ">f8", "f8", "g", "O"]


def odd_table(rng):
    shape = rng.choice(SIDES, 2)
    table = (rng.integers(1, 100, shape) * (rng.random(shape) < rng.choice([0.2, 0.7, 1]))).astype(rng.choice(TYPES))
    table[tuple(rng.integers(shape))] = 1
    if table.dtype == float:
        table *= 10.0 ** (rng.uniform(-100, 100) - rng.choice([0, 5, 60]) * rng.random(shape))
    steps = rng.choice([-3, -1, 1, 2], 2)
    view = np.zeros(shape * abs(steps), table.dtype, rng.choice(["C", "F"]))[:: steps[0], :: steps[1]]
    view[:] = table
    return view


def unaligned(table):
    """The same cells as a field of packed records."""
    records = np.zeros(table.shape, [("tag", "u1"), ("cell", "f8")])
    records["cell"] = table
    return records["cell"]


@pytest.mark.parametrize("seed", range(120))
def test_any_shape_type_stride_and_magnitude(seed):
    rng = np.random.default_rng(seed)
    given = odd_table(rng)
    table = np.array(given, dtype=float, order="C")
    joint = bs.Joint([given, unaligned(table), sp.csr_array(table)][max(seed % 4 - 1, 0)])
    assert joint.mutual_information == pytest.approx(oracles.mutual_information(table), abs=1e-10)
    threshold = bs.beta_star(joint)
    assert threshold.max_correlation_sq - 1e-6 <= threshold.value <= threshold.upper <= 1
    assert threshold.witness.sum() == pytest.approx(1)
    oracles.assert_consistent(table, bs.solve(joint, threshold.value * rng.uniform(0.3, 1), tol=1e-5))
    oracles.assert_consistent(table, bs.cluster(joint, int(rng.integers(1, 5))))
    start = rng.dirichlet(np.ones(rng.choice(SIDES)), len(table))
    oracles.assert_consistent(table, bs.blahut_arimoto(joint, 0.3, unaligned(start) if seed % 2 else start, 2))


def cells_meant(matrix):
    """The table that a compressed matrix's arrays stand for, or None if they stand for none."""
    lines, length = matrix.shape if matrix.format == "csr" else matrix.shape[::-1]
    starts, places, values = matrix.indptr.tolist(), matrix.indices.tolist(), matrix.data.tolist()
    if len(starts) != lines + 1 or starts[0] != 0 or starts != sorted(starts):
        return None
    if starts[-1] > min(len(places), len(values)) or not all(0 <= place < length for place in places[: starts[-1]]):
        return None
    table = np.zeros((lines, length))
    for line in range(lines):
        for entry in range(starts[line], starts[line + 1]):
            table[line, places[entry]] += values[entry]
    return table if matrix.format == "csr" else table.T


@pytest.mark.parametrize("form", [sp.csr_array, sp.csr_matrix, sp.csc_array])
def test_damaged_sparse_arrays_are_refused_or_read_as_they_stand(form):
    rng = np.random.default_rng(0)
    refusals = []
    for _ in range(600):
        matrix = form(rng.integers(3, size=rng.choice(SIDES[1:7], 2)) + np.eye(1))
        name = rng.choice(["indptr", "indices", "data"])
        array = getattr(matrix, name).astype(float if name == "data" else np.int64)
        if name == "data" or rng.random() < 0.2:
            array = np.resize(array, rng.integers(len(array) + 3))
        else:
            array[rng.integers(len(array))] = rng.choice([-(2**31), -1, 0, 1, 2, 5, 9, 2**31 - 1, 2**32, 2**32 + 1])
        setattr(matrix, name, array)
        meant = cells_meant(matrix)
        try:
            joint = bs.Joint(matrix)
        except ValueError as error:
            refusals.append(str(error))
        else:
            assert meant is not None
            assert joint.mutual_information == pytest.approx(oracles.mutual_information(meant), abs=1e-12)
    assert 100 < len(refusals) < 590
    assert all("malformed" in refusal or "all zeros" in refusal for refusal in refusals)
