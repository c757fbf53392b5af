"""Time calls on distilgpt2's next-token table beside the same calls on a copy that was pruned by hand.

It needs PyTorch and transformers, and downloads the model. A path as its argument keeps the table between runs. The
argument `retrieval` takes a synthetic table of another kind instead.
"""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from pydoc_data.topics import topics
from typing import Any

import numpy as np
import scipy.sparse as sp

import betastar as bs
from timing import best_time, duration, print_table, times

MODEL = "distilbert/distilgpt2"
ROWS, CONTEXT = 3000, 100
LEAST_KEPT = 1e-4
CALLS: dict[str, Callable[..., Any]] = {
    "`cluster` into 32": partial(bs.cluster, clusters=32),
    "`solve(beta=0.6)`": partial(bs.solve, beta=0.6),
    "`solve(rate=3)`": partial(bs.solve, rate=3),
    "`solve(relevance=2)`": partial(bs.solve, relevance=2),
    "`beta_star`": bs.beta_star,
}


def next_token_table() -> np.ndarray:
    """One row for each token of a stretch of Python's own manual."""
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer

    text = " ".join(" ".join(topics.values()).split())[5000:40_000]
    tokens = AutoTokenizer.from_pretrained(MODEL)(text, return_tensors="pt").input_ids[0][:ROWS]
    model = AutoModelForCausalLM.from_pretrained(MODEL, use_kernels=False).eval()
    with torch.no_grad():
        return torch.cat([model(part[None]).logits[0].softmax(-1) for part in tokens.reshape(-1, CONTEXT)]).numpy()


def retrieval_table() -> np.ndarray:
    """Queries against the items that they retrieve: a softmax of similarities, whose tails have a structure too."""
    rng = np.random.default_rng(0)
    centres = rng.normal(size=(40, 24))
    queries, items = (centres[rng.integers(40, size=n)] + 0.8 * rng.normal(size=(n, 24)) for n in (1000, 20_000))
    queries, items = (points / np.linalg.norm(points, axis=1, keepdims=True) for points in (queries, items))
    cells = np.exp(14 * queries @ items.T).astype(np.float32)
    return cells / cells.sum(axis=1, keepdims=True)


def on_whole(found: Any, whole: bs.Joint) -> str:
    if isinstance(found, bs.Threshold):
        return f"{found.value:.6f}"
    measured = bs.blahut_arimoto(whole, found.beta, found.sparse_encoder, 0)
    return f"rate {measured.rate:.3f}, relevance {measured.relevance:.4f}"


def rows(table: np.ndarray) -> Iterator[tuple[str, ...]]:
    whole, pruned = bs.Joint(table), bs.Joint(sp.csr_array(np.where(table >= LEAST_KEPT, table, 0)))
    for name, call in CALLS.items():
        ours, theirs = (best_time(partial(call, joint), 0) for joint in (whole, pruned))
        yield (
            *(name, duration(ours.seconds), duration(theirs.seconds), times(ours.seconds / theirs.seconds)),
            *(on_whole(side.result, whole) for side in (ours, theirs)),
        )


def main() -> None:
    kept = Path(sys.argv[1]) if len(sys.argv) > 1 else None
    if sys.argv[1:] == ["retrieval"]:
        table = retrieval_table()
    elif kept and kept.exists():
        table = np.load(kept)
    else:
        table = next_token_table()
        if kept:
            np.save(kept, table)
    print_table(
        "A table with peaked rows",
        f"The pruned copy lacks the cells under {LEAST_KEPT:g}. Encoders are measured on the whole table, in bits.",
        ["Call", "Whole", "Pruned by hand", "Ratio", "Result", "Result by hand"],
        rows(table),
    )


if __name__ == "__main__":
    main()
