"""References for the core, in NumPy and SciPy alone. Information is in bits, and X is on the rows."""

import functools
import itertools

import numpy as np
import scipy.sparse as sp
from scipy.optimize import brentq, minimize, minimize_scalar
from scipy.special import entr, logsumexp, rel_entr, softmax, xlogy

LN2 = np.log(2)


def normalised(table):
    table = sp.csr_array(table, dtype=float) if sp.issparse(table) else np.asarray(table, dtype=float)
    table = table / table.max()
    return table / table.sum()


def entropy(p):
    return entr(p).sum() / LN2


def mutual_information(table):
    p = normalised(table)
    return entropy(p.sum(axis=1)) + entropy(p.sum(axis=0)) - entropy(p.data if sp.issparse(p) else p)


def information(table, encoder):
    """The rate and relevance of an encoder."""
    p = normalised(table)
    return mutual_information(p.sum(axis=1)[:, None] * encoder), mutual_information(p.T @ encoder)


def objective(table, encoder, beta):
    rate, relevance = information(table, encoder)
    return relevance - beta * rate


def assert_consistent(table, solution):
    """The solution's encoder is a channel, and its figures are that encoder's."""
    encoder = solution.encoder
    assert encoder.shape == (np.shape(table)[0], solution.clusters)
    assert encoder.min() >= 0
    np.testing.assert_allclose(encoder.sum(axis=1), 1, rtol=0, atol=1e-12)
    np.testing.assert_allclose((solution.rate, solution.relevance), information(table, encoder), rtol=0, atol=1e-10)
    assert solution.gap >= 0


def exact_update(table, encoder, beta):
    """One Blahut-Arimoto update with no floor: a row never joins a cluster that lacks part of its support."""
    p = normalised(table)
    q_zy = encoder.T @ p
    q_z = q_zy.sum(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        divergences = rel_entr((p / p.sum(axis=1, keepdims=True))[:, None], q_zy / q_z[:, None]).sum(axis=2)
        return softmax(np.where(q_z > 0, np.log(q_z) - divergences / beta, -np.inf), axis=1)


def _divergence(r, p):
    """D(r ‖ p) along the last axis, as a sum of terms that are each non-negative and do not cancel near p."""
    u = r / p - 1
    near = np.clip(u, -1e-3, 1e-3)
    series = near * near * (1 / 2 - near * (1 / 6 - near * (1 / 12 - near / 20)))
    return np.where(u == near, series * p, r * np.log(np.maximum(r, 1e-308) / p) - r + p).sum(axis=-1)


def witness_ratio(table, witness):
    """D(rW ‖ p_Y) / D(r ‖ p_X), in extended precision where there is any."""
    p = normalised(table).astype(np.longdouble)
    p = p / p.sum()
    p_x, p_y = p.sum(axis=1), p.sum(axis=0)
    assert witness.shape == p_x.shape
    assert witness.min() >= 0
    assert abs(witness.sum() - 1) < 1e-12
    assert not witness[p_x == 0].any()
    r = witness / witness.sum(dtype=np.longdouble)
    r_y = (r / np.where(p_x > 0, p_x, 1)) @ p
    return float(_divergence(r_y[p_y > 0], p_y[p_y > 0]) / _divergence(r[p_x > 0], p_x[p_x > 0]))


def max_correlation_sq(table):
    p = normalised(table)
    return np.linalg.svd(p / np.sqrt(p.sum(axis=1, keepdims=True)) / np.sqrt(p.sum(axis=0)), compute_uv=False)[1] ** 2


def wide_beta_star(table, random_starts=200, steps=60):
    """A lower bound on β*, for a dense table with no empty row or column.

    It climbs from every row, every column's posterior, tilts along every singular vector, and random sets of rows,
    and finishes the best with a quasi-Newton method.
    """
    p = normalised(table)
    p_x, p_y = p.sum(axis=1), p.sum(axis=0)
    channel, rng = p / p_x[:, None], np.random.default_rng(0)
    tilts = np.linalg.svd(p / np.sqrt(p_x)[:, None] / np.sqrt(p_y), full_matrices=False)[0].T[1:] / np.sqrt(p_x)
    subsets = rng.random((random_starts, len(p))) < rng.uniform(0, 0.8, (random_starts, 1)) ** 2
    subsets[np.arange(random_starts), rng.integers(len(p), size=random_starts)] = True
    r = np.vstack(
        [np.eye(len(p)), p.T, subsets[::2], subsets[1::2] * p_x]
        + [softmax(np.log(p_x) + size * tilts, axis=1) for size in (-2, -0.4, 0.4, 2)]
    )
    r /= r.sum(axis=1, keepdims=True)

    def ratios(r):
        cost = _divergence(r, p_x)
        return np.where(cost > 1e-12, _divergence(r @ channel, p_y) / np.maximum(cost, 1e-12), 0)

    def scores(r):
        return np.log(np.maximum(r @ channel, 1e-300) / p_y) @ channel.T

    for step in range(steps):
        ratio = ratios(r)
        if step % 10 == 9:
            kept = np.unique(np.round(np.log(ratio + 1e-300), 5), return_index=True)[1][-max(len(r) // 2, 8) :]
            r, ratio = r[kept], ratio[kept]
        r = softmax(np.log(p_x) + scores(r) / np.maximum(ratio, 1e-300)[:, None], axis=1)

    def loss(logits):
        r = softmax(logits)
        ratio = ratios(r)
        slope = (scores(r) - ratio * np.log(np.maximum(r, 1e-300) / p_x)) / max(_divergence(r, p_x), 1e-12)
        return -ratio, -r * (slope - r @ slope)

    start = np.log(np.maximum(r[ratios(r).argmax()], 1e-300))
    finished = minimize(loss, start, jac=True, method="L-BFGS-B", options={"ftol": 1e-13, "gtol": 1e-9, "maxfun": 60})
    return max(-float(finished.fun), ratios(r).max(), max_correlation_sq(p))


def best_after_updates(table, encoders, beta, steps):
    """The best objective after plain updates from each of a stack of encoders."""
    p = normalised(table)
    channel = p / p.sum(axis=1, keepdims=True)
    for _ in range(steps):
        q_yz = np.maximum(p.T @ encoders, 1e-200)
        q_z = q_yz.sum(axis=1, keepdims=True)
        logits = np.log(q_z) + channel @ np.log(q_yz / q_z) / beta
        encoders = np.exp(np.maximum(logits - logits.max(axis=2, keepdims=True), -200))
        encoders /= encoders.sum(axis=2, keepdims=True)
    return _objectives(p, encoders, beta).max()


def _objectives(p, encoders, beta):
    q_yz = p.T @ encoders
    h_z = entr(q_yz.sum(axis=1)).sum(axis=1)
    rate = h_z + xlogy(encoders, encoders).sum(axis=2) @ p.sum(axis=1)
    return (h_z + entr(p.sum(axis=0)).sum() - entr(q_yz).sum(axis=(1, 2)) - beta * rate) / LN2


def wide_optimum(table, beta, found, steps=300):
    """A lower bound on the optimum: from Z = X, and from the encoder `found` with a new cluster for each row."""
    rows = len(table)
    sharp = np.hstack([np.eye(rows), np.zeros_like(found)])
    held = np.hstack([np.zeros((rows, rows)), found])
    noise = np.random.default_rng(0).dirichlet(np.full(held.shape[1], 0.2), rows)
    starts = [sharp + 1e-3 * noise, held + 1e-4 * sharp, held + 0.1 * sharp, held + 0.01 * noise, noise]
    return best_after_updates(table, np.array([start / start.sum(axis=1)[:, None] for start in starts]), beta, steps)


def group_price(table, solution, steps=100):
    """The largest β·log c(q), in bits, on climbs from the rows that share each column. An optimum has none above 0."""
    p = normalised(table)
    p_x, p_y = p.sum(axis=1), p.sum(axis=0)
    channel = p / p_x[:, None]

    def scores(decoders):
        return channel @ np.log(np.maximum(decoders / p_y, 1e-30)).T / solution.beta

    log_norm = logsumexp(scores(solution.decoder) + np.log(solution.marginal), axis=1)
    decoders = 0.997 * (p / p_y).T @ channel + 0.003 * p_y
    for _ in range(steps):
        logits = scores(decoders) + (np.log(p_x) - log_norm)[:, None]
        log_c = logsumexp(logits, axis=0)
        decoders = np.exp(logits - log_c).T @ channel
    return solution.beta * log_c.max() / LN2


def brute_force_optimum(table, beta, clusters, steps=200):
    """The best with at most `clusters`, from every partition of the rows. At β = 0 a partition is the optimum."""
    labels = np.array(list(itertools.product(range(clusters), repeat=len(table))))
    # One numbering of each partition: no label skips ahead of those before it.
    labels = labels[(np.diff(np.maximum.accumulate(labels, axis=1), prepend=-1) <= 1).all(axis=1)]
    partitions = np.eye(clusters)[labels]
    best = _objectives(normalised(table), partitions, beta).max()
    return best if beta == 0 else max(best, best_after_updates(table, 0.99 * partitions + 0.01 / clusters, beta, steps))


def binary_entropy(p):
    return (entr(p) + entr(1 - p)) / LN2


def symmetric(flip, size=2):
    """A uniform symbol that changes to one of the others with probability `flip`."""
    return np.where(np.eye(size), 1 - flip, flip / (size - 1)) / size


def product(*tables):
    return functools.reduce(np.kron, tables)


def erasure(p_x, erased):
    return np.column_stack([np.diag(p_x) * (1 - erased), np.multiply(p_x, erased)])


def function_of_x(p_x, values):
    return np.eye(max(values) + 1)[values] * np.asarray(p_x)[:, None]


def _flipped_bit_point(flip, noise):
    return 1 - binary_entropy(noise), 1 - binary_entropy(noise * (1 - flip) + flip * (1 - noise))


def flipped_bit_relevance(flip, rate):
    """F(rate) for `symmetric(flip)`."""
    noise = brentq(lambda noise: 1 - binary_entropy(noise) - np.clip(rate, 0, 1), 0, 0.5, xtol=1e-15)
    return _flipped_bit_point(flip, noise)[1]


def flipped_bit_optimum(flip, beta):
    """The largest objective for `symmetric(flip)`."""

    def loss(noise):
        return np.dot(_flipped_bit_point(flip, noise), (beta, -1))

    return max(0, -loss(0), -minimize_scalar(loss, bounds=(0, 0.5), options={"xatol": 1e-12}).fun)
