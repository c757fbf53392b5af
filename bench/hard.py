"""Times the deterministic and generalised bottlenecks and the hard clusterings, beside their peers.

Run `python bench/hard.py [section ...]`, with BETASTAR_DATA set. The sections are own, embo, dit and sib.
"""

import argparse
import math
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp

import betastar as bs
import tables
from timing import best_time, duration

Solver = Callable[[Any, float, float], float]

SMALL = list(tables.REAL)[:5]
BUDGET = 0.2  # seconds of repeats for each figure


def own() -> None:
    rng = np.random.default_rng(0)
    channel = np.exp(-((np.linspace(-5, 5, 5000)[:, None] - [-1, 1]) ** 2) / 2)
    small, words, posts = (tables.REAL[name]() for name in ("glass_mobility", "20ng_word_by_group", "20ng_doc_by_word"))
    sixteen, dense = rng.gamma(0.5, size=(16, 8)), rng.gamma(0.5, size=(10_000, 20))
    bigrams, symmetric = tables.newsgroups("bigram"), np.eye(200) + 1 / 200
    jobs: dict[str, Callable[[], Any]] = {
        "beta_star, α = 0, Glass": lambda: bs.beta_star(small, alpha=0),
        "beta_star, α = 0, 16 × 8": lambda: bs.beta_star(sixteen, alpha=0),
        "beta_star, α = 0, words × groups": lambda: bs.beta_star(words, alpha=0),
        "beta_star, α = 0.5, Glass": lambda: bs.beta_star(small, alpha=0.5),
        "beta_star, α = 0.5, words × groups": lambda: bs.beta_star(words, alpha=0.5),
        "beta_star, α = 0.5, symmetric 200 × 200": lambda: bs.beta_star(symmetric, alpha=0.5),
        "solve, α = 0, β = 0.05, 5,000 × 2": lambda: bs.solve(channel, 0.05, alpha=0),
        "solve, α = 0, β = 0.2, words × groups": lambda: bs.solve(words, 0.2, alpha=0),
        "solve, α = 0.5, β = 0.2, words × groups": lambda: bs.solve(words, 0.2, alpha=0.5),
        "solve, α = 0, β = 0.36, bigrams": lambda: bs.solve(bigrams, 0.36, alpha=0),
        "frontier, α = 0, Glass": lambda: bs.frontier(small, alpha=0),
        "frontier, α = 0.5, Glass": lambda: bs.frontier(small, alpha=0.5),
        "frontier, α = 0, colour": lambda: bs.frontier(tables.colour(), alpha=0),
        "cluster, 16 of 5,000 × 2": lambda: bs.cluster(channel, 16),
        "cluster, 20 of words × groups": lambda: bs.cluster(words, 20),
        "cluster, 20 of documents × words": lambda: bs.cluster(posts, 20, prior="uniform"),
        "cluster, 1,000 of bigrams": lambda: bs.cluster(bigrams, 1000),
        "agglomerate, 100 × 20": lambda: bs.agglomerate(dense[:100])[-1],
        "agglomerate, 10,000 × 20": lambda: bs.agglomerate(dense)[-1],
        "agglomerate, 10,000 documents": lambda: bs.agglomerate(posts[:10_000])[-1],
    }
    for name, job in jobs.items():
        seconds, result = best_time(job, BUDGET)
        print(f"{name:42} {duration(seconds):>9}  {result}", flush=True)


def objectives(solver: Solver, table: Any, betas: Any, alpha: float) -> list[float]:
    return [solver(table, beta, alpha) for beta in betas]


def beside(peer: Solver, shares: list[float]) -> None:
    """Compares objectives at these shares of each small table's threshold."""
    for alpha in (0, 0.5):
        for name in SMALL:
            table = tables.REAL[name]()
            table = table[table.any(axis=1)] / table.sum()
            betas = bs.beta_star(table, alpha=alpha).value * np.array(shares)
            our_time, ours = best_time(partial(objectives, own_objective, table, betas, alpha), BUDGET)
            their_time, theirs = best_time(partial(objectives, peer, table, betas, alpha), BUDGET)
            lead = np.subtract(ours, theirs)
            print(
                f"α = {alpha:<3} {name[:16]:16} {duration(our_time):>8} against {duration(their_time):>8}, "
                f"ahead by {lead.min():.1e} to {lead.max():.1e} bits",
                flush=True,
            )


def own_objective(table: Any, beta: float, alpha: float) -> float:
    return bs.solve(table, beta, alpha=alpha).objective


def embo_objective(table: Any, beta: float, alpha: float) -> float:
    from embo import InformationBottleneck

    p_x = table.sum(axis=1)
    rate, relevance, entropy, _ = InformationBottleneck.beta_iter(
        alpha, math.log(2) / beta, p_x, table.sum(axis=0), table.T / p_x, len(p_x), 3, 100
    )
    return float(relevance - beta * (alpha * rate + (1 - alpha) * entropy))


def dit_objective(table: Any, beta: float, alpha: float) -> float:
    import dit
    from dit.rate_distortion.information_bottleneck import InformationBottleneck

    problem = InformationBottleneck(dit.Distribution.from_ndarray(table), 1 / beta, alpha, rvs=[[0], [1]])
    problem.optimize(niter=1)
    joint = problem.construct_joint(problem._optima)
    cost = alpha * problem.complexity(joint) + (1 - alpha) * problem.entropy(joint)
    return float(problem.relevance(joint) - beta * cost)


def sib() -> None:
    from sib import SIB

    posts = tables.newsgroups("doc_by_word")
    for table in (posts[::40], posts[::8], posts):
        our_time, ours = best_time(partial(bs.cluster, table, 20, prior="uniform"), BUDGET)
        fit = SIB(20, random_state=0, n_init=4).fit
        their_time, theirs = best_time(partial(fit, sp.csr_matrix(table, dtype=int)), BUDGET)
        members = sp.csr_array((np.ones(table.shape[0]), (theirs.labels_, np.arange(table.shape[0]))))
        kept = bs.Joint(members @ ours.source.table).mutual_information
        print(
            f"{table.shape[0]:6} documents: {ours.relevance:.4f} bits in {our_time:.2f} s "
            f"against {kept:.4f} in {their_time:.2f} s",
            flush=True,
        )


SECTIONS: dict[str, Callable[[], None]] = {
    "own": own,
    "embo": lambda: beside(embo_objective, [0.1, 0.3, 0.5, 0.7, 0.9]),
    "dit": lambda: beside(dit_objective, [0.3, 0.8]),
    "sib": sib,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*")
    warnings.simplefilter("ignore")
    for section in parser.parse_args().sections or SECTIONS:
        SECTIONS[section]()
