"""Bringing the records of an older format version up to the current one."""

from typing import Any


def upgrade(entries: Any, version: int) -> None:
    """Changes the manifest's records in place. What is malformed is left for the reader to name."""
    if version > 1 or not isinstance(entries, list):
        return
    for entry in entries:
        if isinstance(entry, dict) and entry.get("type") == "joint":
            entry.setdefault("sample_weight", None)
            entry.update(prior_shares=None, given=None, kernel=None, from_classifier=False)
        if isinstance(entry, dict) and entry.get("type") == "solution":
            entry.setdefault("tol", "nan")
        if isinstance(entry, dict) and entry.get("type") == "search":
            entry.setdefault("loosens", True)
        if isinstance(entry, dict) and entry.get("type") == "held_out_frontier":
            entry["smoothed"] = False
        if isinstance(entry, dict) and entry.get("type") == "threshold":
            entry.update(starts=0, local_starts=0, peaks=0, hits=0)
        if isinstance(entry, dict) and entry.get("type") in ("score", "gaussian_score"):
            # The new fit needs the encoder, which is not in the file, so the old figures stay and are marked as such.
            entry.update(relevance_gap=entry.get("efficiency_loss"), rate_gap="nan", fitted_at="rate")
