"""Pictures of results. matplotlib is imported only when one is drawn."""

from .against_beta import plot_against_beta
from .heat_map import plot_encoder
from .plane import plot_plane

__all__ = ["plot_against_beta", "plot_encoder", "plot_plane"]
