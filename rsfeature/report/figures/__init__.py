"""The figures of the report. Each function returns a matplotlib `Figure` and changes no global state."""

from rsfeature.report.figures.classes import regions, separability, spectra
from rsfeature.report.figures.compression import bound_by_k, descent, error_by_k, weights
from rsfeature.report.figures.results import areas, confusion, maps
from rsfeature.report.figures.series import profiles, weights_by_date

__all__ = [
    "areas",
    "bound_by_k",
    "confusion",
    "descent",
    "error_by_k",
    "maps",
    "profiles",
    "regions",
    "separability",
    "spectra",
    "weights",
    "weights_by_date",
]
