import datetime as dt
import io
import json

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp

import betastar as bs
from betastar.cli import main

Y = np.arange(200) % 2
HOURS = np.datetime64("2024-03-01T00") + np.timedelta64(7, "h") * np.arange(200)


@pytest.mark.parametrize(
    "x",
    [
        np.random.default_rng(0).normal(size=200),
        1e9 + np.random.default_rng(0).normal(size=200),
        HOURS,
        HOURS.astype("datetime64[D]").tolist(),
        HOURS - HOURS[9],
        pd.Series(HOURS).dt.tz_localize("UTC").dt.tz_convert("Europe/Oslo"),
    ],
    ids=["numbers", "close numbers", "times", "dates", "durations", "zoned times"],
)
def test_the_edges_give_the_same_bins_again(x):
    joint = bs.Joint.from_samples(x, Y, x_bins=4)
    again = bs.Joint.from_samples(x, Y, x_bins=joint.x_edges)
    assert (len(joint.x_edges), joint.y_edges, again.x_labels) == (3, None, joint.x_labels)
    np.testing.assert_array_equal(again.counts, joint.counts)
    np.testing.assert_allclose(joint.p_x, 0.25, atol=0.02)
    np.testing.assert_array_equal((joint + again).T.y_edges, joint.x_edges)


def test_each_column_has_its_own_setting_in_memory_and_in_a_file(tmp_path, capsys):
    frame = pd.DataFrame({"n": np.arange(200) / 7, "when": HOURS, "floor": Y * 3, "y": Y})
    names, bins = ["n", "when", "floor"], {"n": 2, "when": [dt.date(2024, 4, 1)]}
    joint = bs.Joint.from_samples(frame[names], Y, x_bins=bins)
    assert joint.x_labels[0] == ("[-inf, 14.2857)", "[-inf, 2024-04-01)", 0)
    assert [edges is None or edges.tolist() for edges in joint.x_edges] == [[14.2857], bins["when"], True]
    assert bs.Joint.from_samples(frame[names], Y, x_bins=[2, ["2024-04-01"], None]).x_labels == joint.x_labels
    read = bs.read_records(io.StringIO(frame.to_csv(index=False)), names, "y", x_bins=bins)
    np.testing.assert_array_equal(read.counts, joint.counts)
    frame.to_csv(path := tmp_path / "records.csv", index=False)
    options = ["--x", *names, "--y", "y", "--x-bins", "n=2", "--x-bins", "when=2024-04-01", "--json"]
    assert main(["threshold", str(path), *options]) == 0
    assert tuple(json.loads(capsys.readouterr().out)["shape"]) == joint.shape


@pytest.mark.parametrize(
    ("bins", "message"),
    [
        ({"when": [5]}, "times cannot be cut at the numbers"),
        ({"where": 3}, "setting for 'where'"),
        ({"word": 3}, "column 1 of x cannot be binned"),
        ([3, None, None], "3 settings for 2 columns"),
    ],
)
def test_settings_that_do_not_fit_are_refused(bins, message):
    with pytest.raises(ValueError, match=message):
        bs.Joint.from_samples(pd.DataFrame({"when": HOURS, "word": "a"}), Y, x_bins=bins)


@pytest.mark.parametrize("form", [np.array, sp.csr_array])
def test_the_transpose_swaps_counts_and_labels(form):
    joint = bs.Joint(form([[3, 0, 1], [0, 0, 0], [6, 0, 2], [1, 0, 5]]), list("abcd"), list("pqr"))
    assert (joint.T.x_labels, joint.T.y_labels, joint.T.total) == (joint.y_labels, joint.x_labels, 18)
    np.testing.assert_allclose(np.asarray(joint.T), np.asarray(joint).T)
    with pytest.raises(ValueError, match="no single Y"):
        _ = bs.Joint.from_targets([joint, joint]).T
