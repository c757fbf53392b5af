import bz2
import csv
import gzip
import io
import lzma
import subprocess
import sys
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import betastar as bs
from betastar._files import meaning

SAMPLES = Path(__file__).with_name("samples")
CLEAN = "id,code,answer\n1,NA,yes\n2,007,no\n3,7,yes\n4,NA,yes\n5,007,yes\n6,7,no\n"
CELLS = {("NA", "yes"): 2, ("007", "no"): 1, ("007", "yes"): 1, ("7", "yes"): 1, ("7", "no"): 1}


@pytest.fixture(params=["rows", "duckdb"])
def route(request, monkeypatch):
    if request.param == "duckdb":
        monkeypatch.setattr(meaning, "ENGINE_BYTES", 0)


@pytest.fixture
def only_duckdb(monkeypatch):
    monkeypatch.setattr(meaning, "ENGINE_BYTES", 0)
    monkeypatch.delattr(meaning, "group_rows")


def cells(joint):
    table = sparse.coo_array(joint.counts)
    entries = zip(table.row, table.col, table.data, strict=True)
    return {(joint.x_labels[i], joint.y_labels[j]): round(n, 6) for i, j, n in entries}


def read(content, x="code", y="answer", **options):
    file = io.BytesIO(content.encode() if isinstance(content, str) else content)
    return cells(bs.read_records(file, x, y, threads=1, **{"notes": []} | options))


REGULAR = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "title": "A survey, 2020\n\n" + CLEAN,
    "Windows title": ("A survey\n\n\n" + CLEAN).replace("\n", "\r\n"),
    "padded title": "A survey,,\n,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\n", "\n,,\n\n"),
    "upper-case header": CLEAN.replace("code,answer", "CODE,Answer"),
    "quoted": CLEAN.replace("NA", '"NA"').replace("3,", '"a ""b"",\nc",'),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "Zstandard": zstd.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "a long cell": CLEAN.replace("3,", "3" * 200_000 + ","),
    "lone quotes among tabs": CLEAN.replace(",", "\t").replace("2\t", '"\t').replace("5\t", '"\t'),
    "speech among tabs": CLEAN.replace(",", "\t").replace("2\t", '"Go," she said\t'),
    "two lines among tabs": CLEAN.replace(",", "\t").replace("2\t", '"a\nb"\t').replace("NA", '"NA"'),
}
QUIRKY = {
    "lines of spaces": CLEAN.replace("\n", "\n  \n"),
    "mixed line ends": CLEAN.replace("yes\n", "yes\r\n"),
    "repeated header": CLEAN.replace("4,", "id,code,answer\n4,"),
    "footnote": CLEAN + "\nSource: a survey\n",
    "quotes after spaces": CLEAN.replace("NA", '  "NA"'),
    "title over two lines": '"A\nsurvey"\n' + CLEAN,
    "padded footnote": CLEAN + "Source: a survey,,\n",
    "totals line": CLEAN + "Total,,\n",
    "totals line with spaces, and empty rows": CLEAN + "Total, ,6\n,,\n\n",
    "footnote over two lines": CLEAN + '"Source: a\nsurvey",,\n',
    "title that ends otherwise": "A survey\r\n" + CLEAN,
    "rows that end otherwise": "A survey\n" + CLEAN.replace("\n", "\r\n"),
    "joined with marks": "\ufeff" + CLEAN.replace("4,", "\ufeffid,code,answer\n4,"),
    "padded repeated header": CLEAN.replace("4,", "id,code,answer\n4,").replace(",", " , "),
    "no name for the row names": CLEAN.removeprefix("id,"),
}


@pytest.mark.parametrize("content", (REGULAR | QUIRKY).values(), ids=list(REGULAR | QUIRKY))
def test_files_as_people_save_them(content, route):
    assert read(content) == CELLS


@pytest.mark.parametrize("content", REGULAR.values(), ids=list(REGULAR))
def test_duckdb_reads_regular_files_alone(content, only_duckdb):
    assert read(content) == CELLS


def test_no_header(route):
    body = CLEAN.partition("\n")[2]
    assert read(body, 2, 3) == read("\ufeff" + body, 2, 3) == read(CLEAN, 2, 3, header=True) == CELLS
    with pytest.raises(ValueError, match="`header=True`"):
        read(CLEAN, 2, 3)


def test_missing_values(route):
    text = CLEAN + "7,,yes\n8,?, \n9,,\n"
    notes = []
    assert read(text, na="?", notes=notes) == CELLS | {(None, "yes"): 1}
    assert notes[0].startswith("left out 2 of 9 records, whose y is missing")
    assert read(text, na="?", missing="keep") == CELLS | {(None, "yes"): 1, (None, None): 2}
    with pytest.warns(bs.InputWarning, match="2 of 9 records"):
        read(text, notes=None)
    assert read(text, na="", missing="drop") == CELLS
    with pytest.raises(ValueError, match="3 of 9 are incomplete"):
        read(text, na="", missing="error")


def test_weights(route):
    expected = {("a", "p"): 1501.5, ("b", "q"): 2}
    assert read("x;y;n\na;p;1,5\nb;q;2\na;p;1.500\n", "x", "y", weight="n") == expected
    assert read("x,y,n\na,p,1.5\nb,q,2\na,p,1500\nTotal,,1503.5\n", "x", "y", weight="n") == expected
    with pytest.raises(ValueError, match="`decimal="):
        read("x;y;n\na;p;1.500\n", "x", "y", weight="n")
    for bad in ("-1", "", "nan", "many"):
        with pytest.raises(ValueError, match=f"has the weight '{bad}', in line 3"):
            read(f"x,y,n\na,p,1\nb,q,{bad}\n", "x", "y", weight="n")


def test_margins_in_long_form_are_left_out():
    text = "x,y,n\na,p,1\na,q,2\na,Sum,3\nb,p,4\nb,q,5\nb,Sum,9\nSum,p,5\nSum,q,7\nSum,Sum,12\n"
    assert read(text, "x", "y", weight="n") == {("a", "p"): 1, ("a", "q"): 2, ("b", "p"): 4, ("b", "q"): 5}


def test_a_category_called_all_stays():
    text = "x,y\nall,p\nall,q\nsome,p\nnone,q\n"
    assert sum(read(text, "x", "y").values()) == 4


def test_a_doubtful_totals_line():
    with pytest.raises(ValueError, match="`totals='drop'`"):
        read(CLEAN + "7,Total,6\n")
    assert read(CLEAN + "7,Total,6\n", totals="drop") == CELLS


MEASURED = "x;y;z\n0,5;a;u\n 10 ;b;u\nNA;a;u\n;;\n2,5;a;u\n-999;a;u\n9e0;b;u\n"
BINNED = {("[-inf, 9)", "a"): 2, ("[9, inf)", "b"): 2, (None, "a"): 2}


@pytest.mark.parametrize("more", ["", "x;y;z\n", "Total;;\n"])
def test_bins(more, route):
    assert read(MEASURED + more, "x", "y", x_bins=2, na="-999") == BINNED


def test_duckdb_bins_numbers_alone_and_leaves_text(only_duckdb):
    assert read(MEASURED, "x", "y", x_bins=2, na="-999") == BINNED
    assert read(MEASURED, ["x", "z"], "y", x_bins=2, na="-999") == {((x, "u"), y): n for (x, y), n in BINNED.items()}


def test_what_follows_the_first_rows_is_binned_or_refused_too(route):
    start = "x,y\n" + "1,a\n" * 2000
    assert read(start + '"1,500.5",b\n', "x", "y", x_bins=[1000]) == {
        ("[-inf, 1000)", "a"): 2000,
        ("[1000, inf)", "b"): 1,
    }
    with pytest.raises(ValueError, match="'many' among its numbers, in line 2002"):
        read(start + "many,b\n", "x", "y", x_bins=2)
    with pytest.raises(ValueError, match="x cannot be binned"):
        read(start, "y", "x", x_bins=2)


def test_bins_of_parquet_equal_those_of_samples(tmp_path):
    x = np.append(np.random.default_rng(0).normal(size=99), np.nan)
    frame = pd.DataFrame({"x": x, "y": np.arange(100) % 7})
    frame.to_parquet(tmp_path / "a")
    found = bs.read_records(tmp_path / "a", "x", "y", x_bins=4, y_bins=[3], decimal=",")
    assert cells(found) == cells(bs.Joint.from_samples(frame.x, frame.y, x_bins=4, y_bins=[3]))


def test_accents_are_one_label_however_they_are_stored_and_lookalikes_are_noted(route):
    notes = []
    found = read("x,y\nCaf\u00e9,yes\nCafe\u0301,yes\nBar,Yes\n", "x", "y", notes=notes)
    assert found == {("Caf\u00e9", "yes"): 2, ("Bar", "Yes"): 1}
    assert notes == ["'Yes' and 'yes' in 'y' count as different labels"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("answer", "answers"), "did you mean 'answers'"),
        (CLEAN.replace("id", "code"), "columns 1 and 2 are all called 'code'"),
        (CLEAN.replace("3,7,yes", "3,7"), "line 4 has 2 cells"),
        (CLEAN.replace("3,7,yes", "3,7,yes,no"), "line 4 has 4 cells"),
        (CLEAN + '7,"7,no\n8,7,no\n', "line 8 is not valid CSV"),
        (gzip.compress(CLEAN.encode() + b"7,7,no\n" * 50_000)[:-20], "cut short"),
        (CLEAN.encode() + b"7,7,no\n" * 5000 + b"8,\xe9,no\n", "`encoding="),
        ("id,code,answer\n", "no records"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_files(content, message, route):
    with pytest.raises(ValueError, match=message):
        read(content)


@pytest.mark.parametrize("name", ["a[1].csv", "a?.csv", "*.csv", "it's.csv", "c1=z/a.csv", "back\\[1].csv", "s3:/a"])
@pytest.mark.skipif(sys.platform == "win32", reason="Windows forbids these names")
def test_names_are_only_names(name, tmp_path, monkeypatch, only_duckdb):
    monkeypatch.chdir(tmp_path)
    column = "code'); DROP TABLE t; --"
    (tmp_path / "a1.csv").write_text("id,code,answer\n1,other,file\n")
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text(CLEAN.replace("code", column))
    assert cells(bs.read_records(name, column, "answer", threads=1)) == CELLS


def test_parquet_and_workbooks(tmp_path):
    frame = pd.read_csv(io.StringIO(CLEAN), dtype={"code": str}, keep_default_na=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.to_excel(tmp_path / "a.xlsx", index=False, startrow=2, startcol=1)
    for path in tmp_path.iterdir():
        assert cells(bs.read_records(path, "code", "answer")) == CELLS
    pd.DataFrame({"x": pd.array([10, 9, None, 9]), "y": list("abab"), "n": [1, 2, 3, 4]}).to_parquet(tmp_path / "b")
    assert cells(bs.read_records(tmp_path / "b", "x", "y", weight="n")) == {(9, "b"): 6, (10, "a"): 1, (None, "a"): 3}
    with pytest.raises(ValueError, match="'x' has the weight ''"):
        bs.read_records(tmp_path / "b", "n", "y", weight="x")


def save_everywhere(frame, folder):
    frame.to_csv(folder / "a.csv", index=False)
    frame.to_csv(folder / "b.csv", index=False, sep=";", decimal=",")
    frame.to_excel(folder / "c.xlsx", index=False)
    frame.to_parquet(folder / "d.parquet")
    return sorted(folder.iterdir())


def outcome(path, *columns, **options):
    notes = []
    try:
        return cells(bs.read_records(path, *columns, threads=1, notes=notes, **options)), len(notes)
    except ValueError as error:
        return str(error).partition(", in line")[0].partition(";")[0]


BODY = [("a", "p", 0.25, 2.5), ("b", "q", 1.5, 1.0), ("a", "q", 2.75, 3.0), ("b", "q", 4.0, 0.5)]
PLAIN = {("a", "p"): 1, ("a", "q"): 1, ("b", "q"): 2}
CUT = {("[-inf, 2)", "p"): 1, ("[-inf, 2)", "q"): 1, ("[2, inf)", "q"): 2}


@pytest.mark.parametrize(
    ("more", "options", "expected"),
    [
        ([], {}, (PLAIN, 0)),
        ([("Total", None, None, None)], {}, (PLAIN, 1)),
        ([("Total", None, 8.5, 7.0)], {"x": "v", "x_bins": [2], "missing": "keep"}, (CUT, 1)),
        ([("Total", None, None, None), *BODY], {}, "the record 'Total' looks like a totals line"),
        ([("Total", "Total", 8.5, 7.0)], {"weight": "w"}, ({("a", "p"): 2.5, ("a", "q"): 3, ("b", "q"): 1.5}, 1)),
        ([(None, None, None, None), *BODY], {"missing": "error"}, ({key: 2 * n for key, n in PLAIN.items()}, 0)),
        ([("x", "y", 1.0, 1.0)], {}, (PLAIN | {("x", "y"): 1}, 0)),
        ([("a", "p", -999.0, 1.0)], {"x": "v", "x_bins": [2], "na": "-999"}, (CUT | {(None, "p"): 1}, 0)),
        ([("a", "p", np.inf, 1.0)], {"x": "v", "x_bins": [2]}, (CUT | {(None, "p"): 1}, 0)),
        ([("a", "p", 1.0, -1.5)], {"weight": "w"}, "the column 'w' has the weight '-1"),
        ([("NA", "NA", 1.0, 1.0)], {}, "some records have NA for y"),
        ([("NA", "NA", 1.0, 1.0)], {"na": "NA"}, (PLAIN, 1)),
        ([("NA", "NA", 1.0, 1.0)], {"na": ""}, (PLAIN | {("NA", "NA"): 1}, 0)),
        ([("a", "p", i + 0.5, 1.0) for i in range(20)], {"x": "v"}, "the column 'v' looks like measurements"),
    ],
)
def test_neither_size_nor_format_changes_the_result(more, options, expected, tmp_path, route):
    for path in save_everywhere(pd.DataFrame(BODY + more, columns=list("xyvw")), tmp_path):
        found = outcome(path, **{"x": "x", "y": "y"} | options)
        assert found.startswith(expected) if isinstance(expected, str) else found == expected, path.name


def test_a_code_for_missing_is_matched_by_value(tmp_path):
    frame = pd.DataFrame({"x": list("abab"), "y": np.float32([1, 2, -999.9, -1])})
    for path in save_everywhere(frame, tmp_path):
        assert bs.read_records(path, "x", "y", na=[-999.9, "-1"], notes=[]).counts.tolist() == [[1, 0], [0, 1]]


def test_weights_are_samples_as_they_are_in_memory(tmp_path, route):
    x, y, w = np.random.default_rng(0).integers(1, [[4], [3], [300]], size=(3, 60))
    for path in save_everywhere(pd.DataFrame({"x": x, "y": y, "w": w}), tmp_path):
        for counts in (False, True):
            found = bs.read_records(path, "x", "y", weight="w", weights_are_counts=counts)
            expected = bs.Joint.from_samples(x, y, w, weights_are_counts=counts)
            assert found.counts.tolist() == expected.counts.tolist()
            assert found._sample_weight == pytest.approx(expected._sample_weight)


def test_measurements_can_be_called_labels():
    text = "x,y\n" + "".join(f"{i}.5,{i % 2}\n" for i in range(20))
    with pytest.raises(ValueError, match="`x_bins='labels'`"):
        read(text, "x", "y")
    assert len(read(text, "x", "y", x_bins="labels")) == 20


def test_each_binned_column_is_numbers_or_labels(route):
    text = "a,b,c,y\n1,5,007,p\n2,#DIV/0!,x,q\n3,7,x,p\n"
    assert set(read(text, ["a", "b", "c"], "y", x_bins=[])) == {
        (("[-inf, inf)", "[-inf, inf)", "007"), "p"),
        (("[-inf, inf)", None, "x"), "q"),
        (("[-inf, inf)", "[-inf, inf)", "x"), "p"),
    }
    with pytest.raises(ValueError, match=r"'b' has '<5' among its numbers, in line 3.*`na="):
        read(text.replace("#DIV/0!", "<5"), ["a", "b"], "y", x_bins=2)
    for amount in ("{} kg", "${}.50"):
        with pytest.raises(ValueError, match="x cannot be binned, as 'b' holds"):
            read("a,b,y\n" + "".join(f"{i},{amount.format(i)},p\n" for i in range(20)), ["a", "b"], "y", x_bins=2)


@pytest.mark.parametrize("name", ["r_missing.csv", "r_records.txt"])
def test_records_from_r(name, route):
    assert bs.beta_star(bs.read_records(SAMPLES / name, "x", "y", notes=[])).value == pytest.approx(0.64)


def test_r_tells_namibia_from_a_gap(route):
    text = '"x","y"\n"NA","u"\nNA,"u"\n"a,NA,b",NA\n"NA",NA\nNA,NA\n'
    expected = {("NA", "u"): 1, (None, "u"): 1, ("a,NA,b", None): 1, ("NA", None): 1, (None, None): 1}
    assert read(text, "x", "y", missing="keep") == expected


@pytest.mark.parametrize("marker", ["NA", "NaN", "NULL", "\\N", "#N/A"])
def test_a_marker_is_refused_where_a_gap_would_be_left_out(marker, route):
    text, others = f"x,y\na,u\nb,v\na,{marker}\n", {("a", "u"): 1, ("b", "v"): 1}
    for x, y, missing in ("x", "y", "drop_y"), ("x", ["y", "x"], "drop_y"), ("y", "x", "drop"):
        with pytest.raises(ValueError, match="if it means that a value is missing, or `na=''`"):
            read(text, x, y, missing=missing)
    assert read(text, "x", "y", na=marker) == others
    assert read(text, "x", "y", na="") == read(text, "x", "y", missing="keep") == others | {("a", marker): 1}
    assert (marker, "a") in read(text, "y", "x")


def test_a_sign_for_a_gap_is_a_label_unless_it_only_predicts_itself():
    assert read("x,y\na,u\n?,?\na,?\n", "x", "y")["?", "?"] == 1
    assert read('"x","y"\n"a","u"\n"a","NA"\n', "x", "y")["a", "NA"] == 1
    for last in "?,?", ",None":
        with pytest.raises(ValueError, match="`na=''`"):
            read(f"x,y\na,u\nb,v\n{last}\n", "x", "y")


def test_whole_measurements_are_refused_and_codes_are_not(route):
    incomes = np.random.default_rng(0).lognormal(10, 0.5, 300).astype(int)
    text = "income,code,y\n" + "".join(f"{income},{income:07},{income % 2}\n" for income in incomes)
    with pytest.raises(ValueError, match="'income' looks like measurements"):
        read(text, "income", "y")
    assert sum(read(text, "code", "y").values()) == 300


def test_a_space_need_not_break(route):
    assert read("x,y\nNew York,u\nNew\xa0York,u\n", "x", "y") == {("New York", "u"): 2}


def test_a_quote_is_a_token(route):
    found = cells(bs.read_records(SAMPLES / "quote_tokens.tsv", "word", "tag"))
    assert (sum(found.values()), found['"', "mark"]) == (16, 4)


def test_a_quote_far_down_is_a_token_too(route):
    text = "word\ttag\n" + "go\tverb\n" * 2000 + '"\tmark\n\ngo\tverb\n"\tmark\n'
    assert read(text, "word", "tag") == {("go", "verb"): 2001, ('"', "mark"): 2}


def test_the_limit_of_pythons_csv_stays():
    assert read(REGULAR["a long cell"]) == CELLS
    assert csv.field_size_limit() == 131_072


def test_parquet_columns_that_differ_in_case(tmp_path):
    frame = pd.DataFrame({"s": [{"T": [1]}] * 2, "t": ["a", "b"], "T": ["c", "d"], "y": ["p", "q"]})
    frame.to_parquet(tmp_path / "a")
    assert [bs.read_records(tmp_path / "a", name, "y").x_labels for name in "tT"] == [("a", "b"), ("c", "d")]


def test_a_missing_engine_names_the_extra(monkeypatch, only_duckdb):
    monkeypatch.setitem(sys.modules, "duckdb", None)
    with pytest.raises(ImportError, match="'cli' extra"):
        read(CLEAN)


def test_real_records_equal_a_crosstab(data, route):
    frame = pd.read_csv(data / "records/titanic.csv")
    joint = bs.read_records(data / "records/titanic.csv", ["Class", "Sex", "Age"], "Survived")
    expected = pd.crosstab([frame.Class, frame.Sex, frame.Age], frame.Survived)
    assert list(joint.x_labels) == list(expected.index)
    assert np.allclose(joint.counts, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_file_larger_than_the_memory_allowed_is_counted(tmp_path):
    with open(tmp_path / "large.csv", "w") as file:
        file.write("x,y,comment\n")
        file.writelines(f"{i % 3},{i % 2},{'.' * 1000}\n" * 1000 for i in range(300))
    script = """
import resource, sys
import duckdb
from betastar import read_records
from betastar._base.limits import _in_use
cap = _in_use("VmSize") + 200 * 2**20
resource.setrlimit(resource.RLIMIT_AS, (cap, cap))
assert read_records(sys.argv[1], "x", "y").counts.tolist() == [[50_000] * 2] * 3
"""
    subprocess.run([sys.executable, "-c", script, tmp_path / "large.csv"], check=True)
    (tmp_path / "large.csv").unlink()


def test_a_record_that_holds_the_numbers_of_the_columns_is_not_the_header(route):
    text = "id,code,answer\n1,a,yes\n2,3,no\n3,a,yes\n"
    assert read(text, 2, 3, header=True) == {("a", "yes"): 2, ("3", "no"): 1}


def test_names_that_are_numbers_find_the_header_below_a_title(route):
    text = "A survey,of,answers\nid,2020,2021\n1,a,yes\n2,b,no\n3,a,yes\n"
    assert read(text, "2020", "2021", header=True) == {("a", "yes"): 2, ("b", "no"): 1}
