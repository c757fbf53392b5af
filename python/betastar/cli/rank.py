"""The command that ranks the columns of records."""

from argparse import Namespace
from functools import partial
from typing import Any

import numpy as np

from .._api.ranking import Grouper
from .._base.checks import seed_number
from .._base.options import OPTIONS
from .._data.counting.outcomes import read_outcomes
from .._files.frames import read_columns
from .._results.ranking import ColumnGroups, Ranking
from .arguments import FILE_OPTIONS, given
from .facts import Findings
from .outputs import save_and_plot, write_columns


def rank(arguments: Namespace, notes: list[str]) -> Findings:
    seed, share = seed_number(arguments.seed), OPTIONS["min_share"](arguments.min_share, "--min-share")
    try:
        options = given(arguments, "na", *FILE_OPTIONS)
        columns, name, target = read_columns(arguments.file, arguments.x, arguments.y, notes=notes, **options)
        outcomes = read_outcomes(target, arguments.target_type, arguments.target_bins, notes)
    except ValueError as error:
        raise ValueError(f"{'standard input' if arguments.file == '-' else arguments.file}: {error}") from None
    grouper = Grouper(outcomes, arguments.max_groups, seed, share)
    fitted = [grouper.fit(*column, arguments.ordered)[0] for column in columns.items()]
    ranking = Ranking(fitted, outcomes.classes.labels, np.bincount(outcomes.classes.codes))
    if arguments.output:
        figures = {field: [getattr(one, field) for one in ranking.values()] for field in ("bits", "error", "n_groups")}
        write_columns(arguments.output, figures, list(ranking))
    save_and_plot(ranking, arguments, ranking.plot, partial(ranking.plot, column=next(iter(ranking))))
    found = {"target": name, "classes": ranking.classes, "records": ranking.records, "entropy": ranking.entropy}
    return found | {"columns": list(map(_facts, ranking.values())) if arguments.json else []}, str(ranking)


def _facts(column: ColumnGroups) -> dict[str, Any]:
    def plain(values: Any) -> list[Any]:
        return [value if isinstance(value, int | float | None) else str(value) for value in values]

    found = {field: getattr(column, field) for field in ("name", "bits", "error", "kind", "n_groups")}
    cuts = None if column.cuts is None else plain(column.cuts)
    groups = zip(column.counts, column.probabilities, map(plain, column.groups), strict=True)
    return found | {"cuts": cuts, "groups": [{"records": n, "probabilities": p, "values": v} for n, p, v in groups]}
