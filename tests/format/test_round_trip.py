import collections
import dataclasses
import datetime as dt
import enum
import json
import math
import os
import re
import stat
import uuid
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp

import betastar as bs
from betastar._engine.encodings import Encoding, Listed
from betastar._format.records import RECORDS
from betastar._results.base import Result

# It has an empty row, an empty column, and two rows with the same conditional.
TABLE = np.array([[30, 0, 5, 0], [0, 0, 0, 0], [6, 0, 25, 8], [12, 0, 50, 16], [1, 0, 3, 40]])
JOINT = bs.Joint(TABLE, list("abcde"), range(10, 2, -2))
VERSION_1 = Path(__file__).parent / "version_1"

LABELS = [
    *(0, -(2**63), 10**5000, True, None, -0.0, 0.1, 1e22, 1.0, math.nan, -math.inf, 1 - 2j, b"\x00\xff"),
    *("", "007", "nan", "ß😀\x00", "\ud83d" + "\ude00", (), (1, ("a", None, 2.0)), frozenset({1, (2, 3)})),
    *(Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=7), dt.date(1, 2, 3), dt.time(4, 5, 6, 7), dt.timedelta(-1, 2, 3)),
    *(dt.datetime(2024, 1, 2, 3, 4, 5, 6), dt.datetime(2024, 1, 2, tzinfo=dt.timezone(dt.timedelta(hours=-3.5)))),
    *(np.int8(-3), np.uint64(2**64 - 1), np.float32(0.1), np.float64("nan"), np.True_, np.str_("a"), np.bytes_(b"b")),
    *(np.datetime64("2024-01-02T03:04:05.123456789"), np.datetime64("NaT", "D"), np.timedelta64(3, "25s")),
]


@pytest.mark.parametrize("joint", [JOINT, bs.Joint(sp.csr_array(TABLE)), bs.Joint([[1]]), bs.Joint(np.eye(2) * 1e308)])
def test_every_result_keeps_its_bits(round_trip, joint):
    start = np.random.default_rng(0).random((joint.shape[0], 3))
    curve = bs.frontier(joint)
    for result in (joint, bs.beta_star(joint), curve, bs.frontier(joint, [0.1], clusters=2), curve.score(start)):
        round_trip(result)
    solutions = [bs.solve(joint, 0.2), bs.solve(joint, 0), bs.solve(joint, tishby_beta=0), bs.solve(joint, rate=0.3)]
    for solution in (*solutions, bs.blahut_arimoto(joint, 0.2, start, 0), bs.blahut_arimoto(joint, 0, start, 5)):
        np.testing.assert_array_equal(round_trip(solution).encoder, solution.encoder)


def test_targets_are_kept(round_trip):
    solution = bs.solve(bs.Joint.from_targets({"own": TABLE, (1, 2): TABLE[:, ::-1]}, [3, 1]), 0.2)
    assert round_trip(solution).target_relevance == solution.target_relevance


def test_a_loaded_frontier_works_and_has_one_table(round_trip):
    curve = bs.frontier(JOINT)
    loaded = round_trip(curve)
    assert all(point.source is loaded.source for point in loaded)
    assert loaded.threshold.x_labels is loaded.source.x_labels
    assert not loaded.threshold.witness.flags.writeable
    assert (loaded.knee().rate, loaded.transitions()) == (curve.knee().rate, curve.transitions())


@pytest.mark.parametrize("witness", [np.arange(5), np.eye(5), sp.csr_array(np.eye(5))])
def test_a_witness_may_be_an_encoder(round_trip, witness):
    round_trip(dataclasses.replace(bs.beta_star(JOINT), witness=witness, alpha=0.5))


@pytest.mark.parametrize("labels", [LABELS, [(1, "a"), (True, None)], [1, True, "1"], [10**5000, 1], [(0.5,), ((),)]])
def test_labels_keep_their_types(round_trip, labels):
    round_trip(bs.Joint(np.ones((len(labels), 2)), labels))


@pytest.mark.skipif("Europe/Paris" not in zoneinfo.available_timezones(), reason="no time zone database")
def test_time_zones_are_kept(round_trip):
    repeated_hour = dt.datetime(2024, 10, 27, 2, 30, tzinfo=zoneinfo.ZoneInfo("Europe/Paris"), fold=1)
    round_trip(bs.Joint([[1]], [repeated_hour]))


def test_pandas_labels_keep_their_types(round_trip):
    pd = pytest.importorskip("pandas")
    days = pd.date_range("2024-01-01 00:00:00.000000001", periods=2, tz="UTC")
    bins = pd.cut([0.1, 0.9], 2).categories
    labels = [*days, *bins, pd.Timestamp("2024"), pd.Timedelta(5), pd.Period("2024Q3"), pd.NA, pd.NaT]
    round_trip(bs.Joint(np.ones((len(labels), 2)), labels))
    round_trip(bs.Joint(pd.DataFrame(np.eye(2), pd.MultiIndex.from_arrays([days, ["a", np.nan]]), bins)))


@pytest.mark.parametrize(
    "label", [object(), (1, len), enum.IntEnum("Colour", "red").red, collections.namedtuple("Pair", "a b")(1, 2)]
)
def test_a_label_that_cannot_be_kept_writes_nothing(tmp_path, label):
    (tmp_path / "old").write_text("old")
    with pytest.raises(TypeError, match=r"the label .* cannot be saved"):
        bs.Joint([[1]], [label]).save(tmp_path / "old")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "old")]


def test_what_would_not_open_is_not_written(tmp_path):
    with pytest.raises(ValueError, match="rate must be"):
        dataclasses.replace(bs.solve(JOINT, 0.2), rate=math.nan).save(tmp_path / "new")
    assert not any(tmp_path.iterdir())


def test_an_interrupted_save_keeps_the_old_file(tmp_path, monkeypatch):
    def interrupt(_):
        raise KeyboardInterrupt

    (tmp_path / "old").write_text("old")
    monkeypatch.setattr(os, "fsync", interrupt)
    with pytest.raises(KeyboardInterrupt):
        JOINT.save(tmp_path / "old")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("old", "old")]


def test_the_path_is_used_as_given(tmp_path):
    JOINT.save(str(tmp_path / "a.b"))
    JOINT.save(tmp_path / ("n" * 250))
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.b", "n" * 250]
    assert len({path.read_bytes() for path in tmp_path.iterdir()}) == 1
    with pytest.raises(FileNotFoundError, match=r"absent.file"):
        JOINT.save(tmp_path / "absent" / "file")
    with pytest.raises(IsADirectoryError):
        JOINT.save(tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs links, modes and pipes")
def test_links_permissions_and_pipes_are_respected(tmp_path):
    (tmp_path / "private").touch(0o600)
    (tmp_path / "link").symlink_to("private")
    JOINT.save(tmp_path / "link")
    assert (tmp_path / "link").is_symlink()
    assert stat.S_IMODE((tmp_path / "private").stat().st_mode) == 0o600
    assert bs.load(tmp_path / "private").shape == JOINT.shape
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(OSError, match="regular file"):
        JOINT.save(tmp_path / "pipe")


def test_every_result_has_a_record():
    def descendants(kind):
        return [one for child in kind.__subclasses__() for one in (child, *descendants(child))]

    for name in bs.__all__:
        getattr(bs, name)  # which defines its results
    bases = {bs.Threshold, bs.Solution, bs.Frontier, bs.Score, Listed}
    assert {*descendants(Result), *descendants(Encoding)} - bases <= {record.kind for record in RECORDS.values()}


def test_the_records_and_their_fields_are_those_of_the_manual():
    """Attributes become fields by their annotations, so renaming one would silently change the format."""
    page = (Path(__file__).parents[2] / "docs/saving.md").read_text()
    documented = set(re.findall(r"`(\w+)`", page))
    assert bs.load
    assert {word for name, record in RECORDS.items() for word in (name, *record.fields)} <= documented


def test_files_of_version_1_open():
    """The files are never rewritten: they stand for what people have saved."""
    table = TABLE / TABLE.sum()
    joint = bs.load(VERSION_1 / "labels.betastar")
    assert joint.x_labels[2] == LABELS[2]
    assert [repr(label) for label in joint.x_labels[3:]] == [repr(label) for label in LABELS[3:]]

    curve = bs.load(VERSION_1 / "frontier.betastar")
    assert (curve.source.x_labels, curve.source.y_labels, curve.source.total) == (tuple("abcde"), JOINT.y_labels, 196)
    assert curve.beta.tolist() == [0.9, 0.2, 0]
    assert curve.threshold.value == pytest.approx(bs.beta_star(TABLE).value, abs=1e-9)
    np.testing.assert_allclose(curve.source.table, table, rtol=1e-14)

    score = bs.load(VERSION_1 / "score.betastar")
    explicit = bs.load(VERSION_1 / "explicit.betastar")
    np.testing.assert_allclose(explicit.source.table.toarray(), table, rtol=1e-14)
    for solution in (*curve, score.optimum, explicit):
        assert bs.Joint(solution.encoder.T @ table).mutual_information == pytest.approx(solution.relevance, abs=1e-12)


@pytest.mark.parametrize(("name", "encoder"), [("score", [0, 0, 1, 0, 1]), ("gaussian_score", [1, 1, 1])])
def test_a_score_of_version_1_keeps_its_figures_and_says_how_they_were_fitted(name, encoder, round_trip):
    old = round_trip(bs.load(VERSION_1 / f"{name}.betastar"))
    with np.load(VERSION_1 / f"{name}.betastar") as members:
        saved = json.loads(members["betastar.json"])["records"][-1]
    assert all(getattr(old, key) == saved[key] for key in saved.keys() - {"type", "optimum"})
    new = bs.frontier(old.optimum.source).score(encoder)
    assert (old.fitted_at, new.fitted_at) == ("rate", "relevance")
    assert "equal rate" in repr(old)
    assert np.isnan(old.rate_gap)
    assert old.relevance_gap == pytest.approx(new.relevance_gap, abs=1e-6)
    assert old.beta < new.beta - 0.01
