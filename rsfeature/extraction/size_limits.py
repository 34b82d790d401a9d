"""The limit on the size of the model file, checked before any pixel is read."""

from rsfeature import limits
from rsfeature.errors import RsfeatureError
from rsfeature.options import FitOptions


def validate_model_size(class_count: int, band_count: int, options: FitOptions) -> None:
    """Raise if the model that `options` describe would be too large to read back."""
    gaussian_count = class_count * (options.subclasses if isinstance(options.subclasses, int) else 1)
    k = band_count if options.method == "none" else options.k if isinstance(options.k, int) else None
    if gaussian_count > (max_count := limits.compute_max_gaussian_count(band_count, k)):
        remedy = "--subclasses, " * (gaussian_count > class_count)
        raise RsfeatureError(
            f"A model of {gaussian_count:,} Gaussians in {band_count:,} bands would exceed the limit of "
            f"{limits.MAX_MODEL_BYTES:,} bytes, which holds {max_count:,}. "
            f"Use fewer {remedy}bands or classes."
        )
