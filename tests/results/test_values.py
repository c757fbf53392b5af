import numpy as np
import pandas as pd
import pytest

import betastar as bs

JOINT = bs.Joint([[30, 2], [8, 2], [0, 0], [1, 9], [2, 7]], ["a", "b", "empty", "c", None])


@pytest.mark.parametrize("solution", [bs.cluster(JOINT, 2), bs.solve(JOINT, 0.3)], ids=["hard", "soft"])
def test_values_get_their_rows_and_unseen_ones_the_margin(solution):
    x, rows = ["c", "a", np.nan, "empty", "new"], [3, 0, 4, 2, 2]
    np.testing.assert_array_equal(solution.assign(x), solution.labels[rows])
    np.testing.assert_allclose(solution.decode(pd.Series(x)), solution.encoder[rows] @ solution.decoder)
    np.testing.assert_allclose(solution.decode("new"), JOINT.p_y)
    assert solution.assign("c") == solution.assign(None) == solution.labels[3]
    assert solution.assign([]).shape == (0,)
    assert solution.decode([]).shape == (0, 2)


def test_binned_and_compound_values_find_their_rows(tmp_path):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "size": np.where(rng.random(600) < 0.1, np.nan, 1e6 + rng.normal(size=600)),
            "day": np.datetime64("2024-01-01") + rng.integers(90, size=600).astype("m8[D]"),
            "kind": rng.choice(["p", "q"], 600),
        }
    )
    y = rng.integers(3, size=600)
    joint = bs.Joint.from_samples(frame, y, x_bins={"size": 4, "day": ["2024-02-01"]})
    bs.cluster(joint, 5).save(tmp_path / "found")
    found = bs.load(tmp_path / "found")
    again = bs.Joint.from_samples(found.assign(frame), y)
    np.testing.assert_allclose(again.table, found.joint.table)
    np.testing.assert_array_equal(found.assign(list(frame.itertuples(index=False, name=None))), found.assign(frame))
    assert found.assign(joint.x_labels[3]) == found.labels[3]
    with pytest.raises(ValueError, match="has 3 columns, but x has 2"):
        found.assign(frame[["size", "day"]])


@pytest.mark.parametrize("ordered", [False, True])
def test_the_intervals_of_pandas_are_closed_above(ordered):
    x = np.array([0.5, 1, 1.5, 2] * 5)
    found = bs.cluster(bs.Joint.from_samples(pd.cut(x, [0, 1, 2]), x > 1), 2, ordered=ordered)
    np.testing.assert_allclose(found.decode([1, 1.01, 2]), [[1, 0], [0, 1], [0, 1]])
