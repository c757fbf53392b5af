"""Facts as paragraphs for a person to read, in ASCII apart from the labels."""

from collections.abc import Hashable

from .._base.arrays import Floats
from .._results.solution import MEMORISING
from .facts import Facts
from .outputs import label_text

type Lines = list[str]

_BAR = 40
_LABEL = 60  # characters


def paragraphs(*parts: Lines) -> str:
    return "\n\n".join("\n".join(lines) for lines in parts if lines)


def entry(name: str, value: str) -> str:
    return f"  {name:<15}{value}"


def safe_label(label: Hashable) -> str:
    """A label that cannot move the cursor or break the line."""
    name = label_text(label)
    name = name if len(name) <= _LABEL else name[: _LABEL - 3] + "..."
    return name if name.isprintable() else repr(name)[1:-1]


def _labels(favoured: list[Facts]) -> str:
    return ", ".join(safe_label(one["label"]) for one in favoured)


def table(found: Facts) -> Lines:
    rows, columns = found["shape"]
    information = found["mutual_information"]
    return [f"Table: {rows:,} x {columns:,}, total {found['total']:,.10g}, {_whole(found)} = {information:.6g} bits"]


def _whole(found: Facts) -> str:
    return "I(X;Y|S)" if found.get("conditional") else "I(X;Y)"


def estimate(found: Facts | None) -> Lines:
    if found is None:
        return []
    interval = f"{100 * found['confidence']:g}% interval {found['low']:.4g} to {found['high']:.4g}"
    lead = [f"Estimated beta* = {found['value']:.4g}, {interval}"]
    if not found["informative"]:
        lead = [
            f"The sample cannot tell beta*: {interval}",
            entry("cause", "too few values recur, or a variable never varies"),
            entry("remedy", "fewer columns, bins (--x-bins) or more samples"),
        ]
    return [
        *lead,
        entry("samples", f"{found['samples']:,}"),
        entry("independence", f"p = {found['p_value']:.3g}, from {found['permutations']:,} permutations"),
    ]


def threshold(found: Facts) -> Lines:
    subject = " for the sample itself" if found.get("estimate") else ""
    return [
        f"beta* = {found['beta_star']:.10g}{subject}" + ("" if found["converged"] else " (not converged)"),
        entry("upper bound", f"{found['upper']:.10g}" + (", which certifies it" if found["certified"] else "")),
        entry("rho^2", f"{found['max_correlation_sq']:.10g}"),
        entry("Tishby's beta", f"{found['tishby_beta']:.10g}"),
    ]


def witness(found: Facts) -> Lines:
    if not found["witness_rows"]:
        return []
    return [
        "The first thing worth learning (the witness)",
        entry("rows", _labels(found["witness_rows"])),
        entry("columns", _labels(found["witness_columns"])),
    ]


def solution(found: Facts, joint: Facts) -> Lines:
    information = joint["mutual_information"]
    share = f", {found['relevance'] / information:.1%} of {_whole(joint)}" if information else ""
    return [
        entry("beta", f"{found['beta']:.10g}"),
        entry("rate", f"{found['rate']:.8g} bits"),
        entry("relevance", f"{found['relevance']:.8g} bits{share}"),
        *(entry("", f"{bits:.8g} for {safe_label(name)}") for name, bits in found.get("target_relevance", {}).items()),
        entry("objective", f"{found['objective']:.8g} bits"),
        entry("clusters", f"{found['clusters']:,}" + f", which {MEMORISING}" * found["memorises_rows"]),
        entry("status", f"{found['status']}, gap {found['gap']:.2g} bits" + (", certified" * found["certified"])),
    ]


def clusters(found: Facts) -> Lines:
    largest = found["largest_clusters"]
    if len(largest) < 2:
        return []
    title = "Clusters" if len(largest) == found["clusters"] else f"The {len(largest)} heaviest clusters"
    return [f"{title}: weight, rows -> columns"] + [
        f"  z{one['cluster']:<4}{one['mass']:6.1%}  {_labels(one['rows'])} -> {_labels(one['columns'])}"
        for one in largest
    ]


def curve(rates: Floats, relevances: Floats, information: float) -> Lines:
    if not information or not rates.any():
        return []
    return ["The frontier: rate and relevance in bits, and the share of all relevance kept"] + [
        f"  {rate:<10.4g}{relevance:<11.4g}{'#' * round(_BAR * relevance / information):<{_BAR}}"
        f"{relevance / information:5.0%}"
        for rate, relevance in zip(rates.tolist(), relevances.tolist(), strict=True)
    ]
