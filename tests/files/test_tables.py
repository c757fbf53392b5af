import bz2
import gzip
import io
import lzma
from compression import zstd
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.io import mmwrite

import betastar as bs

SAMPLES = Path(__file__).with_name("samples")
COUNTS = [[1414, 38, 241], [688, 116, 2584], [343, 84, 909]]
CLEAN = "eye,fair,red,dark\nblue,1414,38,241\nlight,688,116,2584\ngreen,343,84,909\n"
LABELS = ["blue", "light", "green"], ["fair", "red", "dark"]
WITH_TOTALS = (
    "eye,fair,red,dark,Total\nblue,1414,38,241,1693\nlight,688,116,2584,3388\n"
    "green,343,84,909,1336\nTotal,2445,238,3734,6417\n"
)


def read(content, **options):
    return bs.read_table(
        io.BytesIO(content.encode() if isinstance(content, str) else content), **{"notes": []} | options
    )


def check(joint, counts=COUNTS, labels=None):
    assert np.allclose(np.asarray(joint) * joint.total, counts, rtol=1e-12, atol=0)
    if labels:
        assert (list(joint.x_labels), list(joint.y_labels)) == labels


SAME_TABLE = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   "),
    "decimal commas": CLEAN.replace(",", ";").replace("38;", "38,0;"),
    "thousands points": CLEAN.replace(",", ";").replace("38;", "38,0;").replace("1414", "1.414"),
    "thousands commas": CLEAN.replace("38,", "38.0,").replace("1414", '"1,414"'),
    "thousands spaces": CLEAN.replace("1414", "1\u00a0414"),
    "mark and Windows line ends": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "old Mac line ends": CLEAN.replace("\n", "\r"),
    "title": "Eyes and hair\n\n" + CLEAN,
    "title with a year": "Caithness, 1940\n" + CLEAN,
    "padded title with a year": "Caithness,1940,,\n" + CLEAN,
    "title with commas": "Eyes, hair, and more\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n \n\n"),
    "empty columns": "".join(f",{line},,\n" for line in CLEAN.splitlines()),
    "footnote": CLEAN + "\nSource: a survey\n",
    "footnote with a year": CLEAN + "\nSource: Fisher, 1940\n",
    "quoted": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "no corner": CLEAN.removeprefix("eye,"),
    "empty corner": CLEAN.removeprefix("eye"),
    "index name on its own row": CLEAN.replace("eye,fair,red,dark", "hair,fair,red,dark\neye,,,"),
    "units": CLEAN.replace("blue", ",n,n,n\nblue"),
    "totals": WITH_TOTALS,
    "totals with an empty corner": WITH_TOTALS.replace("6417", ""),
    "totals first": CLEAN.replace("blue", "All,2445,238,3734\nblue"),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode()),
    "Zstandard": zstd.compress(CLEAN.encode()),
    "xz": lzma.compress(CLEAN.encode()),
    "no corner, and a delimiter after the header": CLEAN.removeprefix("eye,").replace("dark", "dark,"),
    "no corner, and a delimiter after each line": CLEAN.removeprefix("eye,").replace("\n", ",\n"),
    "words after the numbers": CLEAN.replace("\n", ",some words,NA\n"),
    "one comment": CLEAN.replace("dark", "dark,comment").replace("2584", "2584,checked"),
}


@pytest.mark.parametrize("name", SAME_TABLE)
def test_files_as_people_save_them(name):
    check(read(SAME_TABLE[name]), labels=LABELS)


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("5,1,2\n3,9,4\n", ([0, 1], [0, 1, 2])),
        ("a,5,1,2\nb,3,9,4\n", (["a", "b"], [0, 1, 2])),
        ("p,q,r\n5,1,2\n3,9,4\n", ([0, 1], ["p", "q", "r"])),
        (",0,1,2\n0,5,1,2\n1,3,9,4\n", (["0", "1"], ["0", "1", "2"])),
        ("x,10,30,20\n7,5,1,2\n2,3,9,4\n", (["7", "2"], ["10", "30", "20"])),
        ("x,10,30,20\n7,5,1,2\n2,3,9,4\nTotal,8,10,6\n", (["7", "2"], ["10", "30", "20"])),
        ("x,p,q,r\n7,5,1,2\n2,3,9,4\nTotal,8,10,6\n", (["7", "2"], ["p", "q", "r"])),
        ("x\\y,1,2,3\na,5,1,2\nb,3,9,4\n", (["a", "b"], ["1", "2", "3"])),
        ("x,NA,007,7\nNA,5,1,2\n007,3,9,4\n", (["NA", "007"], ["NA", "007", "7"])),
        ("x,p,NA,007\nNA,5,1,2\nnull,3,9,4\n", (["NA", "null"], ["p", "NA", "007"])),
        ("x,p,q,r\n007,5,1,2\n7,3,9,4\n", (["007", "7"], ["p", "q", "r"])),
        ("u,v,p,q,r\na,c,5,1,2\n,d,3,9,4\n", ([("a", "c"), ("a", "d")], ["p", "q", "r"])),
        (",m,,f\n,p,q,p\na,5,1,2\nb,3,9,4\n", (["a", "b"], [("m", "p"), ("m", "q"), ("f", "p")])),
    ],
)
def test_labels(text, labels):
    check(read(text), [[5, 1, 2], [3, 9, 4]], labels)


@pytest.mark.parametrize(
    ("text", "option", "value", "counts"),
    [
        ("age,2020,2021\na,5,1\nb,3,9\n", "header", True, [[5, 1], [3, 9]]),
        ("0,1,2\n5,1,2\n3,9,4\n", "header", False, [[0, 1, 2], [5, 1, 2], [3, 9, 4]]),
        ("site,12,7\nno,5,1\nyes,3,9\n", "header", True, [[5, 1], [3, 9]]),
        ("blue,12,7\ngreen,5,1\n", "header", False, [[12, 7], [5, 1]]),
        ("site,no,yes\n12,5,1\n7,3,9\n31,1,1\n", "label_columns", 1, [[5, 1], [3, 9], [1, 1]]),
        ("fair,dark\n12,5\n7,3\n", "label_columns", 0, [[12, 5], [7, 3]]),
        ("x,p,q,\na,51,17,68\nb,32,95,127\n", "totals", "drop", [[51, 17], [32, 95]]),
        ("n,p,q\n1,5,1\n2,3,9\n3,1,1\n", "label_columns", 1, [[5, 1], [3, 9], [1, 1]]),
        ("x;p;q\na;1.414;1\nb;3;9\n", "decimal", ",", [[1414, 1], [3, 9]]),
        ('x,p,q\na,"1,414",1\nb,3,9\n', "decimal", ".", [[1414, 1], [3, 9]]),
        ("x,p,q\na,5,\nb,3,9\n", "blank_as_zero", True, [[5, 0], [3, 9]]),
        ("x,p,q\na,51,17\nb,32,95\nYhteensä,83,112\n", "totals", "drop", [[51, 17], [32, 95]]),
        ("x,p,q\na,5,1\nb,3,9\n,8,10\n", "totals", "drop", [[5, 1], [3, 9]]),
        ("5,1,6\n3,9,12\n8,10,18\n", "totals", "keep", [[5, 1, 6], [3, 9, 12], [8, 10, 18]]),
        ("x,p,q\na,5,1\nb,3,9\nTotal,80,10\n", "totals", "keep", [[5, 1], [3, 9], [80, 10]]),
        ("x,p,q\na,5,1\na total,5,1\nb,3,9\nb total,3,9\nTotal,8,10\n", "totals", "drop", [[5, 1], [3, 9]]),
        ("x,p,q\né,5,1\nb,3,9\n".encode("cp1252"), "encoding", "cp1252", [[5, 1], [3, 9]]),
        ("x\tp\tq\na\t5\t1\nb\t3\t9\n".encode("utf-16"), "encoding", "utf-16", [[5, 1], [3, 9]]),
    ],
)
def test_an_ambiguous_file_names_the_option_that_settles_it(text, option, value, counts):
    with pytest.raises(ValueError, match=f"`{option}="):
        read(text)
    check(read(text, **{option: value}), counts)


@pytest.mark.parametrize(
    "counts",
    [
        [[1, 0], [0, 1], [1, 1]],
        [[90, 10], [10, 90], [100, 100]],
        [[2, 1, 1], [1, 2, 1], [3, 3, 2]],
        [[0.25, 0, 0.25], [0, 0.25, 0.25]],
        [[0.45, 0.05, 0.5], [0.05, 0.45, 0.5]],
    ],
)
def test_a_sum_that_could_be_chance_is_counted_only_among_codes(counts):
    frame = pd.DataFrame(counts).rename(index="x{}".format, columns="y{}".format)
    check(bs.read_table(io.StringIO(frame.to_csv())), counts)
    assert read(frame.to_csv(), totals="drop").total < np.sum(counts)
    among_words = frame.set_axis(["north", "south", "T"][-len(frame) :]).set_axis(
        ["no", "yes", "T"][-frame.shape[1] :], axis=1
    )
    for text in frame.to_csv(index=False, header=False), among_words.to_csv():
        with pytest.raises(ValueError, match=r"equals the sum of the others.*totals='keep'"):
            read(text)
        check(read(text, totals="keep"), counts)


def test_an_array_is_read_as_it_is(tmp_path):
    counts = [*COUNTS, np.sum(COUNTS, axis=0)]
    np.save(tmp_path / "a.npy", counts)
    check(bs.read_table(tmp_path / "a.npy"), counts)


def test_words_in_a_vocabulary_are_not_totals():
    check(read("word,p,q\na,5,1\nall,3,9\ntotal,1,1\nzoo,2,7\n"), [[5, 1], [3, 9], [1, 1], [2, 7]])


@pytest.mark.parametrize("normalize", [False, "all"])
def test_a_pandas_crosstab_with_margins(normalize):
    x, y = np.random.default_rng(0).choice(list("abc"), size=(2, 100))
    notes = []
    joint = read(pd.crosstab(x, y, margins=True, normalize=normalize).round(4).to_csv(), notes=notes)
    check(joint, pd.crosstab(x, y, normalize=normalize).to_numpy())
    assert notes == ["left out the totals row 'All'", "left out the totals column 'All'"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "empty"),
        ("a,b\nx,y\nx,z\n", "`x=COLUMN`"),
        ("a,b,n\nx,y,3\nx,z,4\n", "`weight=COLUMN`"),
        ("sex,alive\nm,0\nf,1\nm,1\n", "`x=COLUMN`"),
        ("a,b\n" + "0,1\n1,1\n" * 20, "`x=COLUMN`"),
        (CLEAN.replace("116", "NA"), "line 3 has 'NA' in column 'red'"),
        (CLEAN.replace("116", "1_6"), "line 3 has '1_6'"),
        (CLEAN.replace("241", "24l"), "line 2"),
        (CLEAN.replace("38", "x"), "line 2"),
        (CLEAN.replace("116", "-1"), "line 3 has the negative"),
        (CLEAN.replace("116", ""), "line 3 has no number in column 'red'"),
        (CLEAN.replace(",116", ""), "ragged: line 3 ends before column 'dark'"),
        ("10,20,35\n40,50\n50,70,35\n", "ragged: line 2 ends before column 3"),
        ("1,2,3\n4,5\n", "ragged: line 2"),
        ("1,2\n3,4,7\n6,8\n", "ragged: line 1"),
        (CLEAN.replace("116", "116,5"), "line 3"),
        (CLEAN.replace("light", '"light'), "line 3 is not valid CSV"),
        (gzip.compress(CLEAN.encode())[:-12], "cut short"),
        (b"\xd0\xcf\x11\xe0", "save it as .xlsx"),
        (zstd.compress(CLEAN.encode())[:-12], "cut short"),
        (b"\x28\xb5\x2f\xfd" + CLEAN.encode(), "damaged"),
        (bz2.compress(CLEAN.encode())[:-12], "cut short"),
        (CLEAN.replace("\n", ",12 kg\n"), "no row is labels followed only by numbers"),
        ("%%MatrixMarket matrix coordinate real general\n2 2 3\n1 1 4\n", "Truncated"),
    ],
)
def test_bad_files(content, message):
    with pytest.raises(ValueError, match=message):
        read(content)


def test_a_file_open_as_text():
    check(bs.read_table(io.StringIO(CLEAN.replace("eye", "œil"))), labels=LABELS)


@pytest.mark.parametrize("encoding", ["hex", "klingon"])
def test_an_unknown_encoding_is_named(encoding):
    with pytest.raises(ValueError, match=f"no text encoding called '{encoding}'"):
        read(CLEAN, encoding=encoding)


@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("counts.mtx", {}, 0.774137),
        ("numeric_ids.tsv", {"label_columns": 1}, 0.453113),
        ("dose.csv", {"label_columns": 1}, 0.2),
        ("text_column_last.tsv", {}, 0.453113),
        ("trailing_tab.tsv", {}, 0.453113),
    ],
)
def test_samples(name, options, expected):
    if options:
        with pytest.raises(ValueError, match="`label_columns=1`"):
            bs.read_table(SAMPLES / name)
    assert bs.beta_star(bs.read_table(SAMPLES / name, notes=[], **options)).value == pytest.approx(expected, abs=1e-6)


def test_a_header_that_ends_in_a_tab_lines_up():
    assert bs.read_table(SAMPLES / "trailing_tab.tsv").y_labels == ("north", "south", "east")


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "text", [CLEAN, "5,1\n3,9\n", "S1,S2\n5,1\n3,9\n", "no,yes\n0.9,0.1\n0.2,0.8\n", "on,0.5,0.1\noff,0.1,0.3\n"]
)
def test_a_clean_file_gives_no_warning(text):
    assert min(read(text, notes=None).shape) > 1


def test_what_is_left_out_gives_a_warning():
    with pytest.warns(bs.InputWarning, match="left out the words") as caught:
        bs.read_table(SAMPLES / "text_column_last.tsv")
    assert caught[0].filename == __file__


@pytest.mark.parametrize("pack", [bytes, gzip.compress, bz2.compress])
@pytest.mark.parametrize("table", [np.array(COUNTS), sparse.coo_array(COUNTS), sparse.coo_array([[2, 1], [1, 0.5]])])
def test_matrix_market(table, pack):
    mmwrite(file := io.BytesIO(), table)
    check(read(pack(file.getvalue())), sparse.coo_array(table).toarray())


def test_numpy_files(tmp_path):
    np.save(tmp_path / "a.npy", COUNTS)
    np.savez(tmp_path / "b.npz", counts=COUNTS)
    sparse.save_npz(tmp_path / "c.npz", sparse.csc_matrix(COUNTS))
    sparse.save_npz(tmp_path / "d.npz", sparse.coo_array(COUNTS))
    for path in tmp_path.iterdir():
        check(bs.read_table(path))


def test_bad_numpy_files(tmp_path):
    np.save(tmp_path / "pickle.npy", np.array([[{}]]))
    np.savez(tmp_path / "two.npz", a=COUNTS, b=COUNTS)
    np.savez(tmp_path / "wild.npz", format="csr", shape=(1, 2), data=[1], indices=[10**6], indptr=[0, 1])
    for name, message in {"pickle.npy": "pickle", "two.npz": "arrays a, b", "wild.npz": "ind"}.items():
        with pytest.raises(ValueError, match=message):
            bs.read_table(tmp_path / name)


def test_the_example_is_the_published_table(data):
    expected = pd.read_csv(data / "tables/caithness.csv", index_col=0)
    check(bs.examples.caithness(), expected.to_numpy(), (list(expected.index), list(expected.columns)))
