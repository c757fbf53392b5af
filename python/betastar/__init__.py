"""The Information Bottleneck: maximise I(Z;Y) − β·I(Z;X), trace its frontier, and find the critical β*."""

# The core alone is loaded at once: threadpoolctl limits only the OpenMP runtimes that it finds in the process.
from ._base import native as _native  # noqa: F401
from ._base.version import VERSION as _VERSION
lazy from . import examples
lazy from ._api.clustering import agglomerate, cluster
lazy from ._api.convex import capacity, least_informative_prior, rate_distortion
lazy from ._api.frontier import frontier
lazy from ._api.layers import layers
lazy from ._api.many import map_tables
lazy from ._api.solve import blahut_arimoto, solve
lazy from ._api.threshold import beta_star
lazy from ._base.checks import ConvergenceWarning
lazy from ._base.notes import InputWarning
lazy from ._base.runtime import config, show_config
lazy from ._data.gaussian import Gaussian
lazy from ._data.joint import Joint
lazy from ._engine.trace import Round
lazy from ._estimate.held_out import HeldOutFrontier, held_out_frontier
lazy from ._estimate.threshold import Estimate, estimate_beta_star
lazy from ._files import read_records, read_table
lazy from ._format.errors import FileFormatError
lazy from ._load import load
lazy from ._results.convex import Capacity, RateDistortion, RateDistortionCurve
lazy from ._results.frontier import Frontier, TableFrontier, Transition
lazy from ._results.gaussian import GaussianFrontier, GaussianScore, GaussianSolution, GaussianThreshold
lazy from ._results.layers import Layers
lazy from ._results.score import Score, TableScore
lazy from ._results.solution import Solution, TableSolution
lazy from ._results.threshold import TableThreshold, Threshold

__version__ = _VERSION
__all__ = [
    "Capacity",
    "ConvergenceWarning",
    "Estimate",
    "FileFormatError",
    "Frontier",
    "Gaussian",
    "GaussianFrontier",
    "GaussianScore",
    "GaussianSolution",
    "GaussianThreshold",
    "HeldOutFrontier",
    "InputWarning",
    "Joint",
    "Layers",
    "RateDistortion",
    "RateDistortionCurve",
    "Round",
    "Score",
    "Solution",
    "TableFrontier",
    "TableScore",
    "TableSolution",
    "TableThreshold",
    "Threshold",
    "Transition",
    "agglomerate",
    "beta_star",
    "blahut_arimoto",
    "capacity",
    "cluster",
    "config",
    "estimate_beta_star",
    "examples",
    "frontier",
    "held_out_frontier",
    "layers",
    "least_informative_prior",
    "load",
    "map_tables",
    "rate_distortion",
    "read_records",
    "read_table",
    "show_config",
    "solve",
]
