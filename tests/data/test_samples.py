import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from sklearn.linear_model import LogisticRegression

import betastar as bs

TABLE = [[40, 10], [10, 40]]
X, Y = np.repeat([0, 0, 1, 1], [40, 10, 10, 40]), np.repeat([0, 1, 0, 1], [40, 10, 10, 40])
NOISE = np.random.default_rng(0).normal(size=1000)
BITS = np.random.default_rng(1).integers(2, size=1000)


def test_a_sample_whose_y_is_missing_is_left_out_and_the_caller_is_told():
    x, y = [*X, None], [*Y, None]
    with pytest.warns(bs.InputWarning, match="left out 1 of 101 samples") as caught:
        joint = bs.Joint.from_samples(x, y)
    assert joint.counts.tolist() == TABLE
    assert [warning.filename for warning in caught] == [__file__]
    notes = []
    assert bs.estimate_beta_star(x, y, ordered=True, notes=notes, permutations=9).samples == 100
    assert len(notes) == 1
    assert bs.Joint.from_samples(x, y, missing="keep").shape == (3, 3)
    assert bs.Joint.from_samples(x, [*Y, 0]).x_labels == (0, 1, None)
    assert bs.Joint.from_samples(x, [(label, 7) for label in y], notes=[]).counts.tolist() == TABLE


def test_a_gap_in_a_series_does_not_predict_itself():
    with pytest.warns(bs.InputWarning, match="left out 3 of 6 windows"):
        joint = bs.Joint.from_series([0, 1, np.nan, np.nan, np.nan, 0, 1], 1, 1)
    assert (joint.x_labels, joint.y_labels) == (((0,), (None,)), ((0,), (1,)))


@pytest.mark.parametrize(
    "holder",
    [
        lambda values: [np.array(value) for value in values],
        lambda values: list(pa.array(values)),
        lambda values: list(np.ma.masked_array(values)),
        lambda values: [(int, float, Decimal, np.float32, bool)[i % 5](v) for i, v in enumerate(values.tolist())],
        lambda values: pa.array([[value] for value in values.tolist()]),
        lambda values: pl.Series([[value] for value in values.tolist()]),
        lambda values: pd.Series([np.array([value, 3]) for value in values]),
        lambda values: pa.table({"a": values}),
    ],
)
def test_equal_values_are_one_label_whatever_holds_them(holder):
    assert bs.Joint.from_samples(holder(X), holder(Y)).counts.tolist() == TABLE


def test_tensors_count_by_their_values():
    torch = pytest.importorskip("torch")
    x = torch.tensor(X, dtype=torch.bfloat16, requires_grad=True)
    for held in x, list(x), list(x[:, None]), [(value, 1) for value in x], pd.Series(list(x), dtype=object):
        assert bs.Joint.from_samples(held, list(torch.tensor(Y)), torch.ones(100)).counts.tolist() == TABLE
    assert bs.Joint.from_series(list(x), 1, 1).shape == bs.Joint.from_series(x, 1, 1, bins=2).shape == (2, 2)
    assert bs.Joint(torch.tensor(TABLE, dtype=torch.float32, requires_grad=True)).counts.tolist() == TABLE


@pytest.mark.parametrize(
    "kinds",
    [
        [
            lambda n: datetime.date(2020, 1, 1 + n),
            lambda n: datetime.datetime(2020, 1, 1 + n),
            lambda n: pd.Timestamp(2020, 1, 1 + n),
            lambda n: np.datetime64("2020-01-01") + np.timedelta64(n, "D"),
            lambda n: (np.datetime64("2020-01-01") + np.timedelta64(n, "D")).astype("M8[ns]"),
        ],
        [datetime.timedelta, lambda n: pd.Timedelta(days=n), lambda n: np.timedelta64(n * 86400 * 10**9, "ns")],
    ],
)
def test_times_of_different_types_are_one_label(kinds):
    mixed = [kinds[i % len(kinds)](n) for i, n in enumerate(X.tolist())]
    assert bs.Joint.from_samples(mixed, Y).counts.tolist() == TABLE
    arrays = [np.array([kind(n) for n in X.tolist()]) for kind in kinds]
    parts = [bs.Joint.from_samples(array, Y) for array in arrays]
    assert (sum(parts).counts == len(kinds) * np.array(TABLE)).all()
    assert bs.Joint.from_series(arrays, 1, 1).shape == (2, 2)
    assert bs.Joint.from_targets(parts).shape == (2, 2 * len(kinds))
    channel = pd.DataFrame(np.eye(2), pd.Index([kinds[0](0), kinds[0](1)], dtype=object))
    assert bs.Joint.from_channel(pd.Series([3, 1], arrays[-1][[-1, 0]]), channel).p_x.tolist() == [0.25, 0.75]


@pytest.mark.parametrize(
    "call",
    [
        bs.Joint.from_samples,
        bs.estimate_beta_star,
        lambda x, y: bs.held_out_frontier(x, y=y),
        lambda x, y: bs.Joint.from_samples(x.to_frame(), Y, weights=y + 1),
        lambda x, y: bs.Joint.from_series(x, target=y),
        lambda x, y: bs.Joint.from_series([x, x], target=[x, y]),
        lambda x, y: bs.Joint.from_classifier(LogisticRegression(), x.to_frame(), y),
    ],
)
def test_series_with_different_indexes_are_refused(call):
    for other in pd.Series(Y).sample(frac=1, random_state=0), pd.Series(Y, range(1, 101)):
        with pytest.raises(ValueError, match=r"different indexes.*\.loc\[.*to_numpy"):
            call(pd.Series(X), other)


def test_series_whose_indexes_share_nothing_go_by_position():
    days = pd.date_range("2020-01-01", periods=100)
    assert bs.Joint.from_samples(pd.Series(X, days), pd.Series(Y)).counts.tolist() == TABLE


@pytest.mark.parametrize(
    "x",
    [
        NOISE,
        NOISE.round(2),
        NOISE.astype(np.float32),
        np.where(NOISE > 2, NOISE, 0),
        [Decimal(f"{value:.5f}") for value in NOISE],
        pl.Series([None, *NOISE[1:]]),
        pa.array(NOISE),
        np.ma.masked_less(NOISE, -2),
        pd.DataFrame({"kind": "a", "size": NOISE}),
        list(zip("a" * 1000, NOISE, strict=True)),
        (50_000 + 15_000 * NOISE).astype(int),
        np.exp(10 + NOISE).round(),
    ],
)
def test_unbinned_measurements_are_refused(x):
    with pytest.raises(ValueError, match=r"looks like measurements.*x_bins=8.*x_bins='labels'"):
        bs.Joint.from_samples(x, BITS)
    with pytest.raises(ValueError, match="y_bins=8"):
        bs.estimate_beta_star(BITS, x)
    with pytest.raises(ValueError, match="`bins=8"):
        bs.Joint.from_series(x)
    assert bs.beta_star(bs.Joint.from_samples(x, BITS, x_bins=4, missing="drop")).value < 0.05
    assert bs.Joint.from_samples(x, BITS, x_bins="labels").shape[0] > 10


@pytest.mark.parametrize("text", ["nan", "", "None", "<NA>"])
def test_a_blank_sample_that_became_text_is_refused(text):
    x, y = np.array([*"aabb", text]), np.array([*"uvuv", text])
    for given in x, np.c_[x, [*"kkkkk"]], [*"aabb", None]:
        with pytest.raises(ValueError, match=f"y has the text '{text}' only where.*missing='keep'"):
            bs.Joint.from_samples(given, y)
    assert bs.Joint.from_samples(x, y, missing="keep").shape == (3, 3)
    assert bs.Joint.from_samples([*"aabbb"], y).shape == (2, 3)


def test_identifiers_are_labels():
    rng = np.random.default_rng(0)
    for x in rng.integers(2**62, size=1000), np.r_[np.arange(999), 999_999], rng.zipf(1.2, 1000):
        assert bs.Joint.from_samples(x, BITS).shape == (len(set(x)), 2)


def test_numbers_that_recur_or_are_whole_or_categorical_are_labels():
    for x, rows in (np.arange(1000) // 5 / 7, 200), (np.arange(1000.0), 1000), (pd.Categorical(NOISE), 1000):
        assert bs.Joint.from_samples(x, BITS).shape == (rows, 2)
    assert bs.Joint.from_samples(NOISE, BITS, np.full(1000, 9), weights_are_counts=True).shape == (1000, 2)


@pytest.mark.parametrize(
    "count",
    [
        lambda part: bs.Joint.from_samples(NOISE[part], BITS[part], x_bins=4),
        lambda part: bs.Joint.from_samples(1.7e9 + NOISE[part], BITS[part], x_bins=2),
        lambda part: bs.Joint.from_samples(BITS[part], np.c_[BITS, NOISE][part], y_bins=3),
        lambda part: bs.Joint.from_samples(pd.qcut(NOISE[part], 4), BITS[part]),
        lambda part: bs.Joint.from_samples(NOISE[part].round(), BITS[part], x_bins=None if part.start else [0]),
        lambda part: bs.Joint.from_series(NOISE[part], bins=2),
    ],
)
def test_parts_cut_at_different_points_cannot_be_added(count):
    with pytest.raises(ValueError, match="same cut points"):
        count(slice(500)) + count(slice(500, None))


def test_parts_cut_at_the_same_points_add_up_even_if_each_lacks_an_interval():
    parts = [bs.Joint.from_samples(NOISE[rows], BITS[rows], x_bins=[-1, 0, 1]) for rows in (NOISE < 0.5, NOISE >= 0.5)]
    whole = bs.Joint.from_samples(NOISE, BITS, x_bins=[-1, 0, 1])
    assert sum(parts).mutual_information == pytest.approx(whole.mutual_information)
