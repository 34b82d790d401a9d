"""Limits above which input is rejected before any work. All are well above what real jobs need."""

MAX_BANDS = 2_000
MAX_ACQUISITIONS = 2_000  # of one stack; three years of Sentinel-2 have at most about 450
MAX_CLASSES = 500
MAX_GAUSSIANS = 1_000  # classes times subclasses
MAX_CLASS_ID = 2_000_000_000
MAX_MODEL_BYTES = 1_000_000_000
MAX_FACTOR_BYTES = 4_000_000_000  # Cholesky factors that a band search keeps in memory
MAX_SUBSETS = 500_000  # band subsets that an exhaustive search extends: about half a minute


def compute_max_gaussian_count(band_count: int, k: int | None = None) -> int:
    """Return how many Gaussians fit in a model file of `MAX_MODEL_BYTES`. A `k` of None is at most 64."""
    k = min(k or 64, band_count)
    # A float64 takes under 11 bytes in base64, and up to 25 as decimal text.
    gaussian_bytes = 11 * (band_count**2 + k**2) + 25 * (band_count + k)
    return (MAX_MODEL_BYTES - 25 * k * band_count) // gaussian_bytes
