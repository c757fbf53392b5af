import datetime as dt
import json
import os
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import adjusted_rand_score, log_loss, roc_auc_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import betastar as bs
from betastar.cli import main
from betastar.sklearn import BottleneckEncoder


def records(size=4000, seed=0):
    """Columns of every kind, each with a step in the log-odds of y, and two that say nothing."""
    rng = np.random.default_rng(seed)
    shop, amount = rng.integers(12, size=size), rng.normal(size=size).round(3)
    day = np.datetime64("2024-01-01") + rng.integers(200, size=size).astype("m8[D]")
    gap = rng.random(size) < 0.1
    score = 2 * (shop % 2) + 1.5 * np.where(gap, -1, amount > 0.5) + 1.0 * (day >= np.datetime64("2024-04-01")) - 2
    columns = {
        "id": [f"u{i}" for i in rng.integers(size, size=size)],
        "shop": [f"s{i}" if i else None for i in shop],
        "amount": np.where(gap, np.nan, amount),
        "day": day,
        "noise": rng.random(size),
    }
    return pd.DataFrame(columns), (rng.logistic(size=size) < score).astype(int)


@parametrize_with_checks([BottleneckEncoder(), BottleneckEncoder(3, output="group")])
def test_scikit_learn_accepts_it(estimator, check):
    check(estimator)


def test_each_kind_of_column_gets_its_planted_groups():
    X, y = records(20_000)
    summary = BottleneckEncoder().fit(X, y).summary()
    assert list(summary) == ["shop", "amount", "day", "noise", "id"]
    assert [column.n_groups for column in summary.values()] == [2, 3, 2, 1, 1]
    assert set(summary["shop"].groups[0]) == {None, "s2", "s4", "s6", "s8", "s10"}
    assert summary["amount"].cuts == pytest.approx([0.5], abs=0.02)
    assert summary["amount"].groups[-1] == [None]
    assert abs(summary["day"].cuts[0] - np.datetime64("2024-04-01")) <= np.timedelta64(1, "D")
    assert summary["day"].counts.sum() == summary.records == 20_000
    assert summary.to_frame().column.tolist() == list(summary)


def test_held_out_bits_are_those_of_new_records():
    (X, y), (new_X, new_y) = records(20_000), records(20_000, seed=1)
    encoder = BottleneckEncoder().fit(X, y)
    chances = encoder.transform(new_X).reshape(-1, 5, 2)[np.arange(20_000), :, new_y]
    np.testing.assert_allclose(np.log2(chances).mean(axis=0) + encoder.summary().entropy, encoder.bits_, atol=0.01)


def test_polars_arrays_and_pickles_agree_with_pandas():
    pl = pytest.importorskip("polars")
    X, y = records()
    encoder = BottleneckEncoder().fit(X, y)
    expected = encoder.transform(X)
    other = pl.from_pandas(X).with_columns(pl.col("day").cast(pl.Date), pl.col("shop").cast(pl.Categorical))
    np.testing.assert_array_equal(BottleneckEncoder().fit(other, pl.Series(y)).transform(other), expected)
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(encoder)).transform(other), expected)
    np.testing.assert_array_equal(BottleneckEncoder().fit(X.to_numpy(), y).transform(X.to_numpy()), expected)
    zoned = X.assign(day=X.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"), amount=X.amount.astype("Float64"))
    np.testing.assert_array_equal(encoder.transform(zoned), expected)
    np.testing.assert_array_equal(BottleneckEncoder(threads=1).fit(X[::-1], y[::-1]).transform(X), expected)


@pytest.mark.parametrize("classes", [2, 5])
def test_five_planted_groups_among_a_thousand_categories(classes):
    rng = np.random.default_rng(2)
    means = np.c_[np.arange(1, 10, 2), np.arange(9, 0, -2)] / 10 if classes == 2 else rng.dirichlet([2] * 5, 5)
    x, planted = rng.integers(1000, size=(100_000, 1)), rng.integers(5, size=1000)
    y = (rng.random((100_000, 1)) > means.cumsum(axis=1)[planted[x[:, 0]], :-1]).sum(axis=1)
    encoder = BottleneckEncoder(output="group").fit(x, y)
    assert encoder.n_groups_.tolist() == [5]
    assert adjusted_rand_score(encoder.transform(np.arange(1000)[:, None])[:, 0], planted) > 0.85


@pytest.mark.parametrize("output", ["probability", "woe", "group", "onehot"])
def test_fit_transform_does_not_leak_the_target(output):
    rng = np.random.default_rng(3)
    x, rates = rng.integers(3000, size=24_000), rng.beta(3, 3, 3000)
    X, y = pd.DataFrame({"x": pd.Categorical(x)}), rng.random(24_000) < rates[x]
    encoder = BottleneckEncoder(output=output)
    fitted = encoder.fit_transform(X[:12_000], y[:12_000])
    weights = np.arange(1, fitted.shape[1] + 1)
    honest, leaking, new = (
        roc_auc_score(y[rows], found @ weights)
        for found, rows in zip(
            (fitted, *np.split(encoder.transform(X), 2)), (np.s_[:12_000],) * 2 + (np.s_[12_000:],), strict=True
        )
    )
    assert 0.58 < honest < new + 0.005 < leaking - 0.1


def test_the_outputs_and_their_names():
    X, y = records()
    X = X[["shop", "noise"]]
    found = {
        output: BottleneckEncoder(output=output).set_output(transform="pandas").fit(X, y).transform(X)
        for output in ("probability", "woe", "group", "onehot")
    }
    assert found["probability"].columns.tolist() == ["shop_0", "shop_1", "noise_0", "noise_1"]
    np.testing.assert_array_equal(found["onehot"].filter(like="shop").to_numpy().argmax(axis=1), found["group"].shop)
    odd = found["group"].shop == 1
    assert found["woe"].shop[odd].mean() == pytest.approx(np.log(odd[y == 1].mean() / odd[y == 0].mean()), abs=0.02)
    np.testing.assert_allclose(found["woe"].noise, 0, atol=1e-12)
    assert make_pipeline(BottleneckEncoder(output="woe"), LogisticRegression()).fit(X, y).score(X, y) > 0.68


def test_unseen_values_get_what_rare_ones_got():
    X = pd.DataFrame({"x": ["a", "b"] * 500, "n": [1.0, 2.0] * 500})
    encoder = BottleneckEncoder().fit(X, [0, 1] * 500)
    found = encoder.transform(pd.DataFrame({"x": ["c", None, "b"], "n": [np.nan, -5, 7]}))
    np.testing.assert_allclose(found[:, [1, 3]], [[0.5, 0.5], [0.5, 0], [1, 1]], atol=0.01)
    full = BottleneckEncoder(2).fit(X[["x"]], [0, 1] * 500)
    assert len(np.unique(full.transform(pd.DataFrame({"x": list("abc")})), axis=0)) == 2
    with pytest.raises(ValueError, match="'n' held numbers"):
        encoder.transform(X.assign(n="many"))


def test_a_continuous_target_and_records_without_one():
    rng = np.random.default_rng(4)
    x = rng.integers(3, size=(3000, 1))
    y = np.where(rng.random(3000) < 0.1, np.nan, 10 * x[:, 0] + rng.normal(size=3000))
    encoder = BottleneckEncoder(output="mean", target_bins=[5, 15])
    with pytest.warns(bs.InputWarning, match="whose target is missing"):
        np.testing.assert_allclose(encoder.fit_transform(x, y), 10 * x, atol=0.2)
    assert encoder.classes_.tolist() == ["[-inf, 5)", "[5, 15)", "[15, inf)"]
    assert BottleneckEncoder().fit(x, rng.poisson(200, 3000)).target_type_ == "continuous"
    assert BottleneckEncoder().fit(x, rng.integers(40, size=3000)).target_type_ == "classes"


def test_trends_and_least_shares_hold():
    rng = np.random.default_rng(5)
    X = pd.DataFrame({"x": rng.normal(size=8000), "c": pd.Categorical(rng.geometric(0.2, 8000))})
    y = rng.logistic(size=8000) < X.x + 2 * np.sin(4 * X.x) + np.sin(X.c.astype(int))
    free, bound = (
        BottleneckEncoder(**rules).fit(X, y).summary() for rules in ({}, {"monotone": True, "min_share": 0.15})
    )
    assert np.diff(free["x"].probabilities[:, 1]).min() < 0 < np.diff(bound["x"].probabilities[:, 1]).min()
    assert free["c"].counts.min() < 1200 <= min(column.counts.min() for column in bound.values())
    assert BottleneckEncoder(monotone={"x": "decreasing"}, min_share=0.3).fit(X, y).n_groups_[0] == 1


def test_numbers_that_are_codes_become_categories_unless_ordered():
    x = np.random.default_rng(6).integers(60, size=(3000, 1))
    assert BottleneckEncoder().fit(x, x[:, 0] % 2).summary()["x0"].kind == "categories"
    assert BottleneckEncoder(ordered=True).fit(x, x[:, 0] % 2).summary()["x0"].kind == "intervals"
    large = x + 2**60
    assert BottleneckEncoder().fit(large, x[:, 0] % 2).bits_[0] > 0.95
    days = [[dt.date(2024, 1, 1) + dt.timedelta(int(day))] for day in x[:, 0]]
    later = BottleneckEncoder().fit(days, x[:, 0] % 2).transform([[dt.date(2030, 1, 1)], [dt.date(2024, 1, 2)]])
    np.testing.assert_allclose(later[:, 1], [0.5, 1], atol=0.1)


@pytest.mark.parametrize(
    "pair",
    [
        (1.0, np.inf),
        (-np.inf, 0.0),
        (1.0, np.nextafter(1, 2)),
        (2.0, None),
        ("a", 1),
        (10**400, 1),
        (dt.timedelta(1), dt.timedelta(2)),
    ],
)
def test_any_two_values_are_told_apart(pair):
    X = [[value] for value in pair] * 50
    encoder = BottleneckEncoder(output="group")
    assert encoder.fit_transform(X, [0, 1] * 50).tolist() == encoder.transform(X).tolist() == [[0], [1]] * 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_groups": 0}, "max_groups must be at least 1"),
        ({"max_groups": 500}, "limit on groups"),
        ({"output": "bins"}, "output must be"),
        ({"output": "mean"}, "continuous target"),
        ({"min_share": 2}, "from 0 to 1"),
        ({"ordered": {"price": True}}, "setting for 'price'"),
        ({"monotone": {"shop": True}}, "'shop' holds neither numbers nor times"),
        ({"target_bins": "labels"}, "target_bins must be"),
    ],
)
def test_bad_parameters_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        BottleneckEncoder(**options).fit(*records(50))


def test_pictures_keep_names_as_text():
    figure = pytest.importorskip("matplotlib.figure").Figure()
    X, y = records()
    encoder = BottleneckEncoder().fit(X.rename(columns={"shop": r"$\oops$"}), np.array(["_a", r"$\b{$"])[y])
    ranks, groups = figure.subplots(1, 2)
    assert encoder.plot(ranks).get_yticklabels()[0].get_text() == r"$\oops$"
    assert len(encoder.plot(groups, column=r"$\oops$").patches) == 4
    figure.draw_without_rendering()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_the_command_prints_the_same_summary(suffix, tmp_path, capsys):
    if suffix == "parquet":
        pytest.importorskip("duckdb")
    X, y = records(1500)
    y, path = np.array(["no", "yes"])[y], str(tmp_path / f"records.{suffix}")
    getattr(X.assign(y=y), f"to_{suffix}")(path, index=False)
    assert main(["rank", path, "--y", "y", "--threads", "1"]) == 0
    assert capsys.readouterr().out.rstrip() == str(BottleneckEncoder().fit(X, y).summary())
    assert main(["rank", path, "--y", "y", "--x", "day", "--max-groups", "2", "--json"]) == 0
    (day,) = json.loads(capsys.readouterr().out)["columns"]
    assert (day["name"], len(day["groups"]), day["cuts"][0][:6]) == ("day", 2, "2024-0")
    assert main(["rank", path, "--y", "z"]) == 1


@pytest.mark.skipif("BETASTAR_DATA" not in os.environ, reason="needs the real tables")
def test_thin_flight_numbers_predict_new_flights():
    flights = pd.read_csv(Path(os.environ["BETASTAR_DATA"]) / "records" / "flights.csv.gz", usecols=["flight", "late"])
    old, new = flights[:50_000], flights[50_000:]
    chances = BottleneckEncoder().fit(old[["flight"]], old.late).transform(new[["flight"]])
    assert len(np.unique(chances[:, 0])) <= 8
    assert log_loss(new.late, chances) < 0.529
    found = bs.cluster(bs.Joint.from_samples(old.flight, old.late), "auto")
    assert log_loss(new.late, found.decode(new.flight)) < 0.529
