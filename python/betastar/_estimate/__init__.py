"""From a finite sample to statements about its population."""

from .held_out import HeldOutFrontier, held_out_frontier
from .threshold import Estimate, estimate_beta_star

__all__ = ["Estimate", "HeldOutFrontier", "estimate_beta_star", "held_out_frontier"]
