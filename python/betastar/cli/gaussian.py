"""The commands with --gaussian, which takes the records' numbers for samples of a Gaussian pair."""

from argparse import Namespace
from typing import Any

import numpy as np

import betastar as bs

from . import text
from .arguments import SOLVER_OPTIONS, given
from .facts import Facts, Findings, fields
from .outputs import save_and_plot, to_csv, write_columns

_POINT = ("beta", "rate", "relevance", "objective", "dimensions")


def run(pair: bs.Gaussian, arguments: Namespace) -> Findings:
    options = given(arguments, *SOLVER_OPTIONS)
    about = fields(pair, "mutual_information", "shape", "correlations")
    summary = [
        f"Gaussian: {pair.shape[0]:,} x {pair.shape[1]:,}, I(X;Y) = {pair.mutual_information:.6g} bits",
        text.entry("correlations", " ".join(f"{rho:.6g}" for rho in pair.correlations) or "none"),
    ]
    if arguments.command == "solve":
        solution = bs.solve(pair, **given(arguments, "beta", "tishby_beta", "rate", "relevance"), **options)
        _write(solution, arguments, solution.plot)
        found = _of_solution(solution)
        return found | about, text.paragraphs(_solution("The optimum", found), _projection(found, arguments), summary)

    threshold: Any = bs.beta_star(pair, **{name: options[name] for name in options.keys() - {"clusters"}})
    found = fields(threshold, "upper", "certified", "converged", "max_correlation_sq", "tishby_beta", "projection")
    found = {"beta_star": threshold.value} | found | about
    if arguments.command == "threshold":
        _write(threshold, arguments)
        return found, text.paragraphs(text.threshold(found), _projection(found, arguments), summary)

    curve = bs.frontier(pair, **given(arguments, "betas"), **options)
    points = {name: getattr(curve, name).tolist() for name in _POINT}
    if arguments.output:
        write_columns(arguments.output, points)
    if arguments.command == "frontier":
        save_and_plot(curve, arguments, curve.plot, *[curve.plot_beta] * (threshold.value < 1))
        return {"beta_star": threshold.value, **points} | about, "" if arguments.output else to_csv(points)

    knee = _of_solution(curve.knee())
    save_and_plot(curve, arguments, curve.plot, curve.knee().plot)
    rates = np.linspace(0, 4 * knee["rate"], 9)[1:] if np.isfinite(knee["rate"]) else np.zeros(0)
    return found | {"knee": knee, "frontier": points}, text.paragraphs(
        text.threshold(found),
        _solution("The knee of the frontier", knee),
        _projection(knee, arguments),
        text.curve(rates, curve.relevance_at(rates), pair.mutual_information),
        summary,
    )


def _of_solution(solution: bs.GaussianSolution) -> Facts:
    return fields(solution, *_POINT, "tishby_beta", "projection", "noise_variance")


def _write(result: Any, arguments: Namespace, *panels: Any) -> None:
    if arguments.output:
        write_columns(arguments.output, {f"z{z}": row for z, row in enumerate(result.projection)}, arguments.x)
    save_and_plot(result, arguments, *panels)


def _solution(title: str, found: Facts) -> text.Lines:
    units = {"rate": " bits", "relevance": " bits", "objective": " bits"}
    return [title, *(text.entry(name, f"{found[name]:.8g}{units.get(name, '')}") for name in _POINT)]


def _projection(found: Facts, arguments: Namespace) -> text.Lines:
    names = [text.safe_label(name) for name in arguments.x]
    return [
        f"z{z} = " + " ".join(f"{weight:+.4g} {name}" for weight, name in zip(row, names, strict=True))
        for z, row in enumerate(found["projection"])
    ]
