"""How a `Joint` is saved."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from .._base.arrays import Csr, Labels
from .._format.fields import FLAG, INDICES, LABELS, VECTOR, array, number, optional, reference, require, tuple_of
from .._format.records import Record
from .points import Kernel
from .windows import ORDER_LOST

if TYPE_CHECKING:
    from .joint import Joint


def joint_record(kind: type[Joint]) -> Record:
    fields = {
        "x_labels": LABELS,
        "y_labels": LABELS,
        "total": number(0),
        "sample_weight": optional(number(5e-324, sys.float_info.max)),
        "p_x": VECTOR,
        "row_conditional": INDICES,
        "used_columns": INDICES,
        "conditionals": array(np.float64, 1, 2),
        "sparse_starts": optional(array(np.int64, 1)),
        "sparse_columns": optional(INDICES),
        "prior_shares": optional(VECTOR),
        "given": optional(INDICES),
        "kernel": optional(reference(Kernel)),
        "from_series": FLAG,
        "from_classifier": FLAG,
        "target_names": LABELS,
        "target_weights": tuple_of(number(0, 1 + 1e-6)),
        "targets": tuple_of(reference(kind)),
    }
    return Record(kind, fields, _split, partial(_build, kind))


def _split(joint: Joint) -> dict[str, Any]:
    channel = joint._channel()
    values, starts, columns = channel[:3] if isinstance(channel, Csr) else (channel, None, None)
    return {
        "x_labels": joint.x_labels,
        "y_labels": joint.y_labels,
        "total": joint.total,
        "sample_weight": joint._sample_weight,
        "p_x": joint.p_x,
        "row_conditional": joint._table.row_class,
        "used_columns": joint._columns,
        "conditionals": values,
        "sparse_starts": starts,
        "sparse_columns": columns,
        "prior_shares": joint._prior_share,
        "given": joint._given,
        "kernel": joint._kernel,
        "from_series": joint._windows is not None,
        "from_classifier": joint._from_classifier,
        "target_names": tuple(joint.targets),
        "target_weights": tuple(joint.target_weights.values()),
        "targets": tuple(joint.targets.values()),
    }


def _build(kind: type[Joint], x_labels: Labels, y_labels: Labels, total: float, **parts: Any) -> Joint:
    """The core checks the table itself: its structure, its signs and its sums."""
    used, channel = parts["used_columns"], parts["conditionals"]
    starts, columns = parts["sparse_starts"], parts["sparse_columns"]
    require(len(x_labels) == len(parts["p_x"]), "the labels do not fit the rows")
    ascending = len(used) and used[0] >= 0 and (used[1:] > used[:-1]).all()
    require(ascending and int(used[-1]) < len(y_labels), "the used columns are out of range or out of order")
    if starts is None or columns is None:
        require(starts is columns and channel.shape[1:] == used.shape, "the conditionals do not fit the columns")
    else:
        require(channel.shape == columns.shape, "the sparse cells and their columns differ in number")
        channel = Csr(channel, starts, columns, len(used))
    shares, given = parts["prior_shares"], parts["given"]
    require(shares is None or len(shares) == channel.shape[0], "the shares of the prior do not fit the rows")
    if given is not None:
        paired = len(given) == len(used) and all(isinstance(label, tuple) and len(label) == 2 for label in y_labels)
        require(paired, "the side information does not fit the columns")
    joint = kind.__new__(kind)
    vars(joint).update({name: part for name, part in (("_prior_share", shares), ("_given", given)) if part is not None})
    table = channel, parts["row_conditional"], parts["p_x"]
    joint.__setstate__(
        {"_table": table, "_columns": used, "_total": total, "_x_labels": x_labels, "_y_labels": y_labels}
    )
    joint._sample_weight = parts["sample_weight"]
    if parts["from_classifier"]:
        joint._from_classifier = True
    if (kernel := parts["kernel"]) is not None:
        require(len(kernel.landmarks) == len(y_labels), "the kernel does not fit the columns")
        joint._kernel = kernel
    if parts["from_series"]:
        joint._windows = ORDER_LOST
    names, weights, targets = parts["target_names"], parts["target_weights"], parts["targets"]
    require(len(names) == len(weights) == len(targets) == len(set(names[: len(targets)])), "the targets are not valid")
    require(all(target.shape[0] == len(x_labels) for target in targets), "a target does not fit the rows")
    if targets:
        joint._targets = dict(zip(names, targets, strict=True))
        joint._target_weights = dict(zip(names, weights, strict=True))
    return joint
