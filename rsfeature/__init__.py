"""Band compression and Gaussian classification of remote-sensing scenes."""

# Each name loads on first use, so that the command starts quickly.
lazy from rsfeature.api.functions import (
    assess,
    audit,
    classify,
    draw_points,
    load_model,
    make_report,
    open_scene,
    rank,
    reduce,
    run,
    sample,
    train,
)
lazy from rsfeature.api.model import Model
lazy from rsfeature.assessment.audit import Audit
lazy from rsfeature.assessment.result import Assessment
lazy from rsfeature.commands.rank import Ranking
lazy from rsfeature.errors import RsfeatureError
lazy from rsfeature.reduction.compression import (
    Compression,
    bound_curve,
    compress,
    householder_descent,
    refine,
)
lazy from rsfeature.reduction.discriminants import class_transforms
lazy from rsfeature.reduction.ordering import BandOrder, order_bands
lazy from rsfeature.statistics.gaussians import ClassStatistics
lazy from rsfeature.statistics.separability import (
    bhattacharyya_bound,
    chernoff_bound,
    divergence_error,
    expected_divergence,
    pairwise_separability,
    separability,
)

__all__ = [
    "Assessment",
    "Audit",
    "BandOrder",
    "ClassStatistics",
    "Compression",
    "Model",
    "Ranking",
    "RsfeatureError",
    "assess",
    "audit",
    "bhattacharyya_bound",
    "bound_curve",
    "chernoff_bound",
    "class_transforms",
    "classify",
    "compress",
    "divergence_error",
    "draw_points",
    "expected_divergence",
    "householder_descent",
    "load_model",
    "make_report",
    "open_scene",
    "order_bands",
    "pairwise_separability",
    "rank",
    "reduce",
    "refine",
    "run",
    "sample",
    "separability",
    "train",
]
