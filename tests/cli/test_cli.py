import csv
import io
import json
import os
import subprocess
import sys

import numpy as np
import pytest
import scipy.io

import betastar as bs
from betastar.cli import main

CHANNEL = "in\\out,zero,one\nzero,90,10\none,10,90\n"  # a binary symmetric channel, whose β* is 0.64


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "t.csv").write_text(CHANNEL)

    def run(line, status=0):
        assert main(line.split() if isinstance(line, str) else line) == status
        return capsys.readouterr()

    return run


def strict(output):
    return json.loads(output.out, parse_constant=pytest.fail)


def rows(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


@pytest.mark.parametrize("options", ["", "--method brent --certify --seed 3 --threads 1 --time-limit 60"])
def test_threshold(run, options):
    found = strict(run(f"threshold t.csv --json {options}"))
    assert found["beta_star"] == pytest.approx(0.64, abs=1e-8)
    assert found["tishby_beta"] == pytest.approx(1 / 0.64)
    assert (found["shape"], found["total"], found["certified"]) == ([2, 2], 200, True)


def test_the_example_and_its_witness(run):
    output = run("threshold --example -o witness.csv")
    assert output.out.startswith("beta* = 0.2076405")
    assert not output.err
    found = strict(run("threshold --example --json"))
    assert found["witness_rows"][0]["label"] == found["witness_columns"][0]["label"] == "dark"
    witness = [float(row["witness"]) for row in rows("witness.csv")]
    assert witness == bs.beta_star(bs.examples.caithness()).witness.tolist()


@pytest.mark.parametrize("command", ["threshold", "solve --beta 0", "frontier", "report"])
def test_an_independent_table_gives_strict_json_and_text(run, tmp_path, command):
    (tmp_path / "t.csv").write_text("10,10\n20,20\n")
    assert strict(run(f"{command} t.csv --json"))["mutual_information"] == 0
    assert "nan" not in run(f"{command} t.csv").out


@pytest.mark.parametrize(
    ("option", "keywords"),
    [
        ("--beta 0.3", {"beta": 0.3}),
        ("--tishby-beta 4", {"beta": 0.25}),
        ("--rate 0.5", {"rate": 0.5}),
        ("--relevance 0.2", {"relevance": 0.2}),
        ("--beta 0.3 --clusters 1", {"beta": 0.3, "clusters": 1}),
        ("--beta 0.3 --alpha 0", {"beta": 0.3, "alpha": 0}),
    ],
)
def test_solve(run, option, keywords):
    expected = bs.solve([[90, 10], [10, 90]], **keywords)
    found = strict(run(f"solve t.csv {option} --json -o encoder.csv"))
    assert (found["rate"], found["relevance"]) == (expected.rate, expected.relevance)
    assert [list(map(float, list(row.values())[1:])) for row in rows("encoder.csv")] == expected.encoder.tolist()


def test_a_warning_is_one_line_and_names_the_option(run):
    output = run("solve t.csv --beta 5")
    assert output.err.count("\n") == 1
    assert "--tishby-beta," in output.err


def test_frontier(run, tmp_path):
    expected = bs.frontier([[90, 10], [10, 90]])
    printed = list(csv.DictReader(io.StringIO(run("frontier t.csv").out)))
    assert [float(row["relevance"]) for row in printed] == expected.relevance.tolist()
    assert not run("frontier t.csv -o f.csv --plot f.png --save f.npz").out
    assert rows("f.csv") == printed
    assert (tmp_path / "f.png").read_bytes().startswith(b"\x89PNG")
    assert np.array_equal(bs.load("f.npz").rate, expected.rate)
    assert strict(run("frontier t.csv --betas 0.2 0.5 --json -o f.json"))["beta"] == [0.5, 0.2]
    assert json.loads((tmp_path / "f.json").read_text())["beta"] == [0.5, 0.2]


def test_report_leads_with_the_estimate_only_on_counts(run, tmp_path):
    assert run("report t.csv --plot r.svg").out.startswith("Estimated beta* = ")
    assert "<svg" in (tmp_path / "r.svg").read_text()
    found = strict(run("report t.csv --json --confidence 0.9"))
    assert found["estimate"]["low"] < 0.64 < found["estimate"]["high"]
    assert found["knee"]["rate"] == bs.frontier([[90, 10], [10, 90]]).knee().rate
    assert run("report t.csv --exact").out.startswith("beta* = 0.64")
    (tmp_path / "t.csv").write_text("0.45,0.05\n0.05,0.45\n")
    assert strict(run("report t.csv --json"))["estimate"] is None


def test_real_records(run, data):
    reference = json.loads((data / "reference.json").read_text())["beta_star"]
    for name, x, y, key in [
        ("titanic", ["Class", "Sex", "Age"], "Survived", "titanic: Class, Sex, Age against Survived"),
        ("mushroom", ["gill-color"], "habitat", "mushroom: gill-color against habitat"),
    ]:
        found = strict(run(["threshold", str(data / f"records/{name}.csv"), "--x", *x, "--y", y, "--json"]))
        assert found["beta_star"] == pytest.approx(reference[key]["value"], abs=1e-8)


def test_labels_stay_text(run, tmp_path):
    labels = ["=1+1", "@a", "007", "1-2", "12", "plain", "\x1b[2J"]
    (tmp_path / "t.csv").write_text("x,p,q\n" + "".join(f"{name},{i * i},9\n" for i, name in enumerate(labels)))
    assert "\x1b" not in run("solve t.csv --beta 0.01 -o e.csv").out
    assert [row["x"] for row in rows("e.csv")] == ["'=1+1", "'@a", "'007", "'1-2", "12", "plain", "'\x1b[2J"]


def test_a_spreadsheet_neither_changes_nor_runs_a_label(run, tmp_path):
    changed, kept = ["MARCH1", "Jan-20", "Sept 2", "$5", "€5", "(5)", "TRUE"], ["a;=1+1;", "March", "TP53", "Ünï"]
    lines = (f"{name}\t{i * i}\t9\n" for i, name in enumerate(changed + kept))
    (tmp_path / "t.csv").write_text("x\tp\tq\n" + "".join(lines), encoding="utf-8")
    run("solve t.csv --beta 0.01 -o e.csv")
    assert [row["x"] for row in rows("e.csv")] == ["'" + name for name in changed] + kept
    with open("e.csv", encoding="utf-8") as file:
        assert not any(cell.startswith("=") for row in csv.reader(file, delimiter=";") for cell in row)


def test_tab_separated_output(run, tmp_path):
    run("threshold t.csv -o w.tsv")
    assert (tmp_path / "w.tsv").read_text().startswith("x\tp_x\twitness\nzero\t")


def test_weights_count_as_samples_on_request(run, tmp_path):
    (tmp_path / "r.csv").write_text("x,y,n\na,p,90\na,q,10\nb,p,10\nb,q,90\n")
    line = "report r.csv --x x --y y --weight n --json"
    assert strict(run(f"{line} --weights-are-counts"))["estimate"]["samples"] == 200
    found = strict(run(line))
    assert found["estimate"]["samples"] <= 4
    assert "--weights-are-counts" in found["warnings"][0]


@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize("name", ["t.npy", "t.mtx"])
def test_one_thread_means_one_for_the_whole_command(tmp_path, name):
    table = np.kron(np.eye(2) + 1, np.ones((1000, 100)))  # large enough to be built on several threads
    np.save(tmp_path / "t.npy", table)
    scipy.io.mmwrite(tmp_path / "t.mtx", table)
    script = """
import os, sys
from betastar.cli import main
assert main(["report", sys.argv[1], "--exact", "--threads", "1", "-o", sys.argv[1] + ".csv"]) == 0
assert len(os.listdir("/proc/self/task")) == 1  # pools keep the threads that they have started
"""
    environment = {key: value for key, value in os.environ.items() if not key.endswith("_NUM_THREADS")}
    subprocess.run([sys.executable, "-c", script, tmp_path / name], check=True, env=environment, capture_output=True)


@pytest.mark.parametrize(
    ("line", "status", "message"),
    [
        ("", 2, "COMMAND"),
        ("threshold", 2, "FILE"),
        ("threshold nothing.csv", 1, "nothing.csv: No such file"),
        ("threshold .", 1, ".: "),
        ("threshold t.csv --x zero", 2, "both --x and --y"),
        ("threshold t.csv --x zero --y two", 1, "no column 'two'"),
        ("threshold t.csv --weight one", 2, "--weight is for records"),
        ("threshold t.csv --no-header", 1, "--skip LINES"),
        ("solve t.csv", 2, "--beta"),
        ("solve t.csv --beta nan", 1, "beta must be"),
        ("solve t.csv --relevance 1", 1, "maximum"),
        ("frontier t.csv -o t.csv", 2, "overwrite the input"),
        ("frontier t.csv --save ./t.csv", 2, "overwrite the input"),
        ("frontier t.csv -o a --save a", 2, "overwrite the file of --output"),
        ("frontier t.csv -o no/f.csv", 2, "no folder"),
        ("frontier t.csv -o f.xlsx", 2, "cannot write a .xlsx file"),
        ("frontier t.csv -o f.csv.gz", 2, "cannot write a .gz file"),
        ("frontier t.csv --plot f.doc", 2, "picture format"),
    ],
)
def test_an_error_is_one_line(run, tmp_path, line, status, message):
    output = run(line, status)
    assert not output.out
    assert output.err.count("\n") == 1
    assert message in output.err
    assert (tmp_path / "t.csv").read_text() == CHANNEL


def test_a_link_to_the_input_is_not_overwritten(run):
    os.link("t.csv", "link.csv")
    assert "overwrite the input" in run("frontier t.csv -o link.csv", 2).err


def test_a_missing_package_names_the_extra(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.backend_bases", None)
    assert "'cli' extra" in run("frontier t.csv --plot f.png", 1).err


def test_an_interrupt_leaves_no_traceback(run, monkeypatch):
    def interrupt(*_, **__):
        raise KeyboardInterrupt

    monkeypatch.setattr(bs, "beta_star", interrupt)
    assert run("threshold t.csv", 130).err == "betastar: error: interrupted\n"


def test_an_interrupt_while_starting_leaves_no_traceback():
    script = """
import signal, sys
sys.addaudithook(lambda event, details: event == "import" and details[0] == "numpy" and signal.raise_signal(2))
signal.signal(2, signal.default_int_handler)
from betastar.cli import main
sys.exit(main(["threshold", "--example"]))
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (done.returncode, done.stderr) == (130, "betastar: error: interrupted\n")


def test_version(capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["--version"])
    assert f"instruction set: {bs.config()['instruction_set']}" in capsys.readouterr().out


def test_standard_input_and_a_light_start():
    command = [sys.executable, "-X", "importtime", "-m", "betastar", "threshold", "-", "--json"]
    done = subprocess.run(command, input=CHANNEL, capture_output=True, text=True, check=True)
    assert json.loads(done.stdout)["beta_star"] == pytest.approx(0.64)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert not imported & {"scipy", "duckdb", "pandas", "matplotlib", "openpyxl"}


@pytest.mark.skipif(sys.platform == "win32", reason="Windows reports a closed pipe differently")
def test_a_closed_pipe_is_quiet():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "betastar", "frontier", "--example"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (141, b"")


def test_side_information(run, tmp_path):
    """Y is a noisy copy of X, flipped where the key is high."""
    cells = [(x, y, key, 9 if x ^ y == (key > 0) else 1) for x in (0, 1) for y in (0, 1) for key in (-0.5, 0.5)]
    (tmp_path / "r.csv").write_text("x,y,key,n\n" + "".join(",".join(map(str, cell)) + "\n" for cell in cells))
    options = "r.csv --x x --y y --weight n --given key --given-bins 2"
    assert strict(run(f"threshold {options} --json"))["beta_star"] == pytest.approx(0.64)
    assert "I(X;Y|S) = 0.531" in run(f"report {options}").out
    assert "--given cannot" in run(f"report {options} --gaussian", 2).err


@pytest.mark.parametrize("header", ['"x" "y"', "id x y"], ids=["as R writes it", "whole"])
def test_rank_takes_a_column_by_number_when_a_record_holds_that_number(run, tmp_path, header):
    records = (f'"{i}" "{"ab"[i % 2]}" "{"uv"[i % 4 > 0]}"' for i in range(1, 41))
    (tmp_path / "r.txt").write_text("\n".join([header, *records]))
    found = strict(run("rank r.txt --y 2 --header --json"))
    assert (found["target"], found["records"]) == ("x", 40)
    assert found == strict(run("rank r.txt --y x --json"))
