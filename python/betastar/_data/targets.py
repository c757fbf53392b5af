"""Several targets at once: Σ w·I(Z;Y_k) is I(Z;Y) for the tables w·p(x, y_k) set side by side."""

from collections import Counter
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
lazy from scipy.sparse import csr_array, hstack

from .._base.alignment import positions
from .._base.arrays import Floats, Labels, as_floats, is_sparse
from .._base.labels import label_keys

if TYPE_CHECKING:
    from .joint import Joint

_SAME_MASS = 1e-6  # relative, which allows for tables held in single precision


def combine(kind: type[Joint], given: Any, weights: Any) -> Joint:
    """The joint for `Joint.from_targets`."""
    targets = _named_joints(kind, given)
    if any(joint._given is not None for joint in targets.values()):
        raise ValueError("a joint with side information cannot be one of several targets")
    shares = _checked_weights(weights, list(targets))
    x_labels = _all_x_labels(targets)
    targets = {name: _with_rows(name, joint, x_labels) for name, joint in targets.items()}
    _check_same_p_x(targets)
    return side_by_side(targets, shares)


def side_by_side(targets: dict[Hashable, Joint], weights: dict[Hashable, float]) -> Joint:
    """Joins targets that have the same rows and the same p(x)."""
    blocks = [joint.table * weights[name] for name, joint in targets.items()]
    table: Any
    if any(map(is_sparse, blocks)):
        table = hstack([csr_array(block) for block in blocks], format="csr")
    else:
        table = np.hstack(blocks)
    y_labels = tuple((name, label) for name, joint in targets.items() for label in joint.y_labels)
    first = next(iter(targets.values()))
    combined = type(first)(table, first.x_labels, y_labels, totals="keep")
    combined._total, combined._targets, combined._target_weights = 1.0, targets, weights
    return combined


def _named_joints(kind: type[Joint], given: Any) -> dict[Hashable, Joint]:
    if not isinstance(given, Iterable) or len(getattr(given, "shape", ())) == 2:
        raise TypeError(f"the targets must be a list or a dict of tables, not one {type(given).__name__}")
    targets = {}
    for name, table in given.items() if isinstance(given, Mapping) else enumerate(given):
        try:
            targets[name] = table if isinstance(table, kind) else kind(table)
        except ValueError as error:
            raise ValueError(f"target {name!r}: {error}") from None
    if not targets:
        raise ValueError("there must be at least one target")
    return targets


def _checked_weights(weights: Any, names: list[Hashable]) -> dict[Hashable, float]:
    if hasattr(weights, "keys"):
        if set(weights.keys()) != set(names):
            raise ValueError(f"the weights are for {list(weights.keys())}, but the targets are {names}")
        weights = [weights[name] for name in names]
    values: Floats = np.ones(len(names)) if weights is None else as_floats(weights, "weights")
    if values.shape != (len(names),):
        raise ValueError(f"weights has shape {values.shape}, but there are {len(names)} targets")
    for name, value in zip(names, values.tolist(), strict=True):
        if not 0 <= value < np.inf:
            raise ValueError(f"the weight of target {name!r} is {value}; weights must be finite and not negative")
    if not values.any():
        raise ValueError("the weights are all zeros")
    values = values / values.max()
    return dict(zip(names, (values / values.sum()).tolist(), strict=True))


def _all_x_labels(targets: dict[Hashable, Joint]) -> Labels:
    """Every row label, in the order first met."""
    labelled = {name: joint.x_labels for name, joint in targets.items() if not isinstance(joint.x_labels, range)}
    first = next(iter(labelled.values()), next(iter(targets.values())).x_labels)
    if all(labels == first for labels in labelled.values()):
        return first
    for name, labels in labelled.items():
        if len(set(labels)) < len(labels):
            repeated = Counter(labels).most_common(1)[0][0]
            raise ValueError(f"the rows of target {name!r} cannot be matched by label, as {repeated!r} is repeated")
    if len(labelled) < len(targets):
        name = next(name for name in targets if name not in labelled)
        raise ValueError(f"target {name!r} has no row labels, and the other targets list their rows differently")
    label_of: dict[Hashable, Hashable] = {}
    for labels in labelled.values():
        for key, label in zip(label_keys(labels), labels, strict=True):
            label_of.setdefault(key, label)
    return tuple(label_of.values())


def _with_rows(name: Hashable, joint: Joint, x_labels: Labels) -> Joint:
    """The joint with these rows: matched by label if it has labels, and otherwise by position."""
    if isinstance(joint.x_labels, range) or joint.x_labels == x_labels:
        if joint.shape[0] != len(x_labels):
            raise ValueError(
                f"target {name!r} has {joint.shape[0]:,} rows and another has {len(x_labels):,}; "
                "every table must have the same X on its rows"
            )
        return type(joint)(joint, x_labels)
    rows = positions(joint.x_labels, x_labels)
    shuffle = csr_array((np.ones(len(rows)), (rows, np.arange(len(rows)))), shape=(len(x_labels), len(rows)))
    moved = type(joint)(shuffle @ joint.table, x_labels, joint.y_labels, totals="keep")
    moved._total, moved._sample_weight = joint.total, joint._sample_weight
    return moved


def _check_same_p_x(targets: dict[Hashable, Joint]) -> None:
    (first_name, first), *others = targets.items()
    for name, joint in others:
        excess = np.abs(first.p_x - joint.p_x) - _SAME_MASS * np.maximum(first.p_x, joint.p_x)
        if excess.max() <= 0:
            continue
        row = int(excess.argmax())
        totals = f" Their cells add up to {first.total:.10g} and {joint.total:.10g}."
        raise ValueError(
            f"targets {first_name!r} and {name!r} disagree on p(x): row {first.x_labels[row]!r} has "
            f"{first.p_x[row]:.8g} in the first and {joint.p_x[row]:.8g} in the second."
            f"{'' if np.isclose(first.total, joint.total, rtol=_SAME_MASS, atol=0) else totals} "
            "Count every target over the same samples, with `missing='keep'` if one has missing values, "
            "or give each the same p(x) with Joint.from_channel"
        )


def of_columns(joint: Joint, names: Sequence[Hashable], weights: Any) -> Joint:
    """One target for each of the columns that make up the joint's Y, whose labels are tuples if there are several."""
    table, labels = joint.table, [label if len(names) > 1 else (label,) for label in joint.y_labels]
    targets = {}
    for name, values in zip(names, zip(*labels, strict=True), strict=True):
        place = {value: column for column, value in enumerate(dict.fromkeys(values))}
        merge = csr_array((np.ones(len(values)), (np.arange(len(values)), [place[value] for value in values])))
        targets[name] = type(joint)(table @ merge, joint.x_labels, tuple(place), totals="keep")
        targets[name]._sample_weight = joint._sample_weight
    return joint.from_targets(targets, weights)
