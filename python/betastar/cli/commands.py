"""The commands. Each writes the files asked for, and returns its findings as JSON data and as text."""

from argparse import Namespace
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

import betastar as bs

from .._base.arrays import is_sparse
from .._data.smoothing import holds_counts
from .._engine.solvers import Effort
from . import facts, text
from .arguments import SOLVER_OPTIONS, given
from .facts import Findings
from .outputs import save_and_plot, to_csv, write_columns

_MOST_COLUMNS = 1024  # of an encoder that is written as a matrix whatever its size


def threshold(joint: bs.Joint, arguments: Namespace) -> Findings:
    result = _proved_threshold(joint, given(arguments, "method", "certify", *SOLVER_OPTIONS))
    if arguments.output:
        columns = {"p_x": joint.p_x, "witness": result.witness if result.alpha == 1 else result.partition}
        if 0 < result.alpha < 1 and not is_sparse(result.witness):
            columns |= {f"z{z}": q for z, q in enumerate(result.witness.T)}
        write_columns(arguments.output, columns, joint.x_labels)
    save_and_plot(result, arguments)
    found = facts.of_threshold(result, joint) | facts.of_joint(joint)
    return found, text.paragraphs(text.threshold(found), text.witness(found), text.table(found))


def solve(joint: bs.Joint, arguments: Namespace) -> Findings:
    result = bs.solve(joint, **given(arguments, "beta", "tishby_beta", "rate", "relevance", *SOLVER_OPTIONS))
    if arguments.output:
        _write_encoder(result, arguments.output)
    save_and_plot(result, arguments, result.plot)
    found = facts.of_solution(result) | facts.of_joint(joint)
    return found, text.paragraphs(
        ["The optimum" if result.converged else "The best found", *text.solution(found, found)],
        text.clusters(found),
        text.table(found),
    )


def frontier(joint: bs.Joint, arguments: Namespace) -> Findings:
    curve = bs.frontier(joint, **given(arguments, "betas", *SOLVER_OPTIONS))
    points = facts.of_points(curve)
    if arguments.output:
        write_columns(arguments.output, points)
    save_and_plot(curve, arguments, _plane(curve), curve.plot_beta)
    found = {"beta_star": curve.threshold.value, **points, "converged": curve.converged} | facts.of_joint(joint)
    return found, "" if arguments.output else to_csv(points)


def report(joint: bs.Joint, arguments: Namespace) -> Findings:
    found: dict[str, Any] = {"estimate": None}
    if not arguments.exact and arguments.alpha in (None, 1) and not arguments.given and holds_counts(joint):
        estimate = bs.estimate_beta_star(joint, **given(arguments, "confidence", "threads", "seed"))
        found["estimate"] = facts.of_estimate(estimate)
    curve = bs.frontier(joint, **given(arguments, *SOLVER_OPTIONS))
    knee, points = curve.knee(), facts.of_points(curve)
    if arguments.output:
        write_columns(arguments.output, points)
    save_and_plot(curve, arguments, _plane(curve), knee.plot)
    critical = curve.threshold
    if curve.alpha == 1 and not critical.certified:
        proved = _proved_threshold(joint, given(arguments, "threads", "seed", "time_limit"))
        critical = proved if proved.certified else critical
    found |= facts.of_threshold(critical, joint) | facts.of_joint(joint)
    found |= {"knee": facts.of_solution(knee), "frontier": points}
    rates = np.linspace(0, curve.rate.max(), 9)[1:]
    return found, text.paragraphs(
        text.estimate(found["estimate"]),
        text.threshold(found),
        text.witness(found),
        ["The knee of the frontier", *text.solution(found["knee"], found)],
        text.clusters(found["knee"]),
        text.curve(rates, curve.relevance_at(rates), joint.mutual_information),
        text.table(found),
    )


def _proved_threshold(joint: bs.Joint, options: dict[str, Any]) -> bs.TableThreshold:
    """One run of a command can wait longer for a proof than a call that may stand in a loop."""
    options.setdefault("certify", Effort.PATIENT)
    return bs.beta_star(joint, **options)


def _plane(curve: bs.TableFrontier) -> Callable[..., object]:
    return partial(curve.plot, against="entropy" if curve.alpha == 0 else "rate")


def _write_encoder(result: bs.TableSolution, name: str) -> None:
    labels = result.source.x_labels
    if result.clusters > _MOST_COLUMNS and is_sparse(encoder := result.encoding.compact(result.source)):
        cells = encoder.tocoo()
        write_columns(name, {"z": cells.col, "q": cells.data}, [labels[row] for row in cells.row.tolist()])
    else:
        write_columns(name, {f"z{z}": q for z, q in enumerate(result.encoder.T)}, labels)


COMMANDS = {command.__name__: command for command in (threshold, solve, frontier, report)}
