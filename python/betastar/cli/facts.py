"""Results as the plain data that --json prints and the text is made from."""

from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

import betastar as bs

from .._base.arrays import Floats, is_sparse

type Facts = dict[str, Any]
type Findings = tuple[Facts, str]  # for --json, and as text

_LISTED = 10  # labels for a witness, and heaviest clusters of a solution
_LISTED_IN_CLUSTER = 5
_POINT = ("beta", "rate", "relevance", "entropy", "objective", "clusters", "gap", "certified", "status")
_ESTIMATE = ("value", "low", "high", "confidence", "plug_in", "p_value", "samples", "permutations", "informative")


def of_joint(joint: bs.Joint) -> Facts:
    found = {"mutual_information": joint.mutual_information, "shape": joint.shape, "total": joint.total}
    return found if joint._given is None else found | {"conditional": True}


def of_threshold(result: bs.TableThreshold, joint: bs.Joint) -> Facts:
    tilt = np.divide(result._favoured, joint.p_x, out=np.zeros(joint.shape[0]), where=joint.p_x > 0)
    informative = result.value > 0
    return {
        "beta_star": result.value,
        **fields(result, "upper", "certified", "converged", "max_correlation_sq", "tishby_beta", "method"),
        "witness_rows": _favoured(joint.x_labels, result._favoured, joint.p_x, _LISTED * informative),
        "witness_columns": _favoured(joint.y_labels, tilt @ joint.table, joint.p_y, _LISTED * informative),
    }


def of_solution(result: bs.TableSolution) -> Facts:
    joint, largest = result.source, []
    # A soft encoder is dense, and could be far larger than the table.
    if result.encoding.dense_cells(joint) <= 1 << 27:
        encoder = result.encoding.compact(joint)
        heaviest = np.argsort(-result.marginal, kind="stable")[:_LISTED]
        for z, q_y in zip(heaviest.tolist(), result._decoders(heaviest), strict=True):
            if mass := result.marginal[z]:
                q_x = _flat(encoder[:, [z]]) * joint.p_x / mass
                rows = _favoured(joint.x_labels, q_x, joint.p_x, _LISTED_IN_CLUSTER)
                columns = _favoured(joint.y_labels, q_y, joint.p_y, _LISTED_IN_CLUSTER)
                largest.append({"cluster": z, "mass": mass, "rows": rows, "columns": columns})
    found = fields(result, *_POINT, "converged", "iterations", "tishby_beta", "alpha", "tol", "memorises_rows")
    found["largest_clusters"] = largest
    return found | (fields(result, "target_relevance") if joint.targets else {})


def of_points(curve: bs.TableFrontier) -> Facts:
    each = {f"relevance_{name}": bits.tolist() for name, bits in curve.target_relevance.items()}
    return {name: [getattr(point, name) for point in curve] for name in _POINT} | each


def of_estimate(estimate: bs.Estimate) -> Facts:
    return fields(estimate, *_ESTIMATE)


def _flat(line: Any) -> Floats:
    return np.ravel(line.toarray() if is_sparse(line) else line)


def fields(result: object, *names: str) -> Facts:
    return {name: getattr(result, name) for name in names}


def _favoured(labels: Sequence[Hashable], share: Floats, base: Floats, most: int) -> list[Facts]:
    """The labels whose share most exceeds their share of the whole table."""
    surplus = share - base
    above = np.flatnonzero(surplus > 1e-12 * base)
    first = above[np.argsort(-surplus[above], kind="stable")[:most]]
    return [{"label": labels[i], "share": share[i], "base_share": base[i]} for i in first.tolist()]
