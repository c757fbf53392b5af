import json

import numpy as np
import pandas as pd
import pytest

import betastar as bs
from betastar.cli import main

GAUSSIAN = "numbers.csv --x a b --y c --gaussian"
TARGETS = "labels.csv --x animal --y cover diet --targets"
LABELS = "animal,cover,diet\ncat,fur,meat\ncow,fur,plants\nhawk,feathers,meat\nhen,feathers,plants\n"
NUMBERS = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 3)).cumsum(axis=1).round(1), columns=list("abc"))
PAIR = bs.Gaussian.from_samples(NUMBERS[["a", "b"]], NUMBERS["c"])


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    NUMBERS.to_csv("numbers.csv", index=False)
    (tmp_path / "labels.csv").write_text(LABELS)

    def run(line, status=0):
        assert main(line.split()) == status
        output = capsys.readouterr()
        return output.err if status else json.loads(output.out) if "--json" in line else output.out

    return run


@pytest.mark.parametrize("style", [{}, {"sep": ";", "decimal": ","}])
def test_gaussian_records_give_the_librarys_answers(run, style):
    NUMBERS.to_csv("numbers.csv", index=False, **style)
    assert run(f"threshold {GAUSSIAN} --json")["beta_star"] == pytest.approx(bs.beta_star(PAIR).value)
    found = run(f"solve {GAUSSIAN} --rate 1 --json -o z.csv --save z.betastar")
    for projection in found["projection"], [pd.read_csv("z.csv")["z0"]], bs.load("z.betastar").projection:
        np.testing.assert_allclose(projection, bs.solve(PAIR, rate=1).projection)
    assert run(f"frontier {GAUSSIAN} --betas 0.2 0 --json")["rate"] == [pytest.approx(bs.solve(PAIR, 0.2).rate), None]
    assert "The knee" in run(f"report {GAUSSIAN}")


def test_a_perfect_correlation_is_reported(run):
    assert "beta* = 1\n" in run("report numbers.csv --x a b --y a --gaussian --plot p.svg")


def test_gaussian_records_must_be_complete_numbers(run):
    with open("numbers.csv", "a") as file:
        file.write("1,NA,2\n")
    assert "--missing drop" in run(f"threshold {GAUSSIAN}", 1)
    assert run(f"threshold {GAUSSIAN} --missing drop --json")["beta_star"] == pytest.approx(bs.beta_star(PAIR).value)
    assert "'animal' holds values that are not numbers" in run("threshold labels.csv --x animal --y diet --gaussian", 1)
    assert "--x-bins cannot be used" in run(f"threshold {GAUSSIAN} --x-bins 3", 2)


def test_each_target_is_reported(run):
    assert run(f"solve {TARGETS} 3 1 --beta 0.5 --json")["target_relevance"] == pytest.approx({"cover": 1, "diet": 0})
    assert run(f"frontier {TARGETS} --betas 0 --json")["relevance_diet"] == pytest.approx([1])
    assert "for cover" in run(f"report {TARGETS}")
    assert run("threshold labels.csv --x animal --y diet --targets --json")["beta_star"] == 1
    assert "one for each" in run(f"threshold {TARGETS} 1 2 3", 2)


def test_report_says_when_no_value_recurs(run):
    assert run("report labels.csv --x animal --y diet").startswith("The sample cannot tell beta*")
    assert run("report labels.csv --x animal --y diet --json")["estimate"]["informative"] is False


def test_the_deterministic_report_has_no_estimate(run):
    found = run("report --example --alpha 0 --json --plot p.svg")
    assert (found["estimate"], found["knee"]["alpha"]) == (None, 0)
    assert found["beta_star"] == run("threshold --example --alpha 0 --json")["beta_star"]


def test_an_x_that_never_recurs_is_noted(run):
    assert "--x-bins" in run("threshold labels.csv --x animal --y diet --json")["notes"][0]
    assert run("threshold labels.csv --x cover --y diet --json")["notes"] == []


def test_a_soft_witness_is_written_whole(run):
    found = run("threshold --example --alpha 0.9 --method brent -o w.csv --save t.betastar --json")
    assert found["beta_star"] == run("threshold --example --alpha 0.9 --json")["beta_star"]
    np.testing.assert_allclose(pd.read_csv("w.csv").filter(like="z"), bs.load("t.betastar").witness, atol=1e-15)
