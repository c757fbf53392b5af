"""The Information Bottleneck: maximise I(Z;Y) − β·I(Z;X), trace its frontier, and find the critical β*."""

from . import examples
from ._checks import ConvergenceWarning
from ._estimate import Estimate, HeldOutFrontier, estimate_beta_star, held_out_frontier
from ._files import read_records, read_table
from ._frontier import Frontier, Transition, frontier
from ._gaussian import Gaussian
from ._hard.clustering import agglomerate, cluster
from ._joint import Joint
from ._layers import Layers, layers
from ._many import map_tables
from ._runtime import config, show_config
from ._score import Score
from ._solution import Solution
from ._solve import blahut_arimoto, solve
from ._storage import FileFormatError, load
from ._threshold import Threshold, beta_star

__version__ = "0.1.0"

__all__ = [
    "ConvergenceWarning",
    "Estimate",
    "FileFormatError",
    "Frontier",
    "Gaussian",
    "HeldOutFrontier",
    "Joint",
    "Layers",
    "Score",
    "Solution",
    "Threshold",
    "Transition",
    "agglomerate",
    "beta_star",
    "blahut_arimoto",
    "cluster",
    "config",
    "estimate_beta_star",
    "examples",
    "frontier",
    "held_out_frontier",
    "layers",
    "load",
    "map_tables",
    "read_records",
    "read_table",
    "show_config",
    "solve",
]
