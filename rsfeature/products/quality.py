"""The encodings of quality layers: which stored values exclude a pixel."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np


@dataclass(frozen=True)
class MaskEncoding:
    """The exclusion rule of one type of mask band."""

    title: str
    find_excluded: Callable[[np.ndarray], np.ndarray] = field(repr=False, compare=False)
    # Whether a sample of stored values is consistent with this encoding.
    matches_values: Callable[[np.ndarray], bool] = field(repr=False, compare=False)
    may_be_binary: bool = False  # users give its name to the 0/1 masks that they derive from it

    @classmethod
    def from_codes(cls, title: str, kept: Collection[int], excluded: Collection[int]) -> MaskEncoding:
        """Build the encoding of a layer of class codes. NaN and any code that is not `kept` exclude."""
        return cls(title, partial(_find_other_codes, kept), partial(has_only_codes, (*kept, *excluded)))

    @classmethod
    def from_bits(cls, title: str, *patterns: str) -> MaskEncoding:
        """Build the encoding of a bit field, in which NaN and any value that matches a pattern exclude.

        A pattern lists bits from the most significant to bit 0: "10.." has bit 3 set and bit 2 clear.
        """
        pairs = [
            (int(text.replace("0", "1").replace(".", "0"), 2), int(text.replace(".", "0"), 2))
            for text in (pattern.replace(" ", "") for pattern in patterns)
        ]
        flags = sum(value for bits, value in pairs if bits.bit_count() == 1)  # these need only one pass
        fields = [(bits, value) for bits, value in pairs if bits.bit_count() > 1]
        return cls(title, partial(_match_bits, flags, fields), _has_bit_field_values)


def _find_other_codes(codes: Collection[int], values: np.ndarray) -> np.ndarray:
    return reduce(np.logical_and, [values != code for code in codes])


def _match_bits(flags: int, fields: Collection[tuple[int, int]], values: np.ndarray) -> np.ndarray:
    """Return where `values` are NaN, have any of `flags` set, or match a (bit mask, value) of `fields`."""
    if values.dtype.kind == "f":
        values = np.nan_to_num(values, nan=flags).astype(np.int32)
    values = values.astype(np.uint16, copy=False)
    return reduce(np.logical_or, (values & bits == value for bits, value in fields), values & flags != 0)


def _find_fmask_exclusions(values: np.ndarray) -> np.ndarray:
    """Match bits 1 to 3, which in HLS are cloud, adjacent to cloud, and cloud shadow.

    They also match the classes of the original Fmask (2 shadow, 4 cloud, 255 fill), in which 3 is snow.
    """
    return _match_bits(0b1110, (), values) & (values != 3)


def has_only_codes(codes: Collection[int], values: np.ndarray) -> bool:
    """Return whether every one of `values` is in `codes`."""
    return bool(np.isin(values, tuple(codes)).all())


def _has_bit_field_values(values: np.ndarray) -> bool:
    return bool(((values % 1 == 0) & (values >= 0)).all())


def _has_alpha_values(values: np.ndarray) -> bool:
    """Return whether over 80% of the non-zero `values` are fully opaque, which allows for feathered edges.

    GDAL tags any fourth 8-bit band as alpha, so the tag is insufficient.
    """
    nonzero = values[values != 0]
    return not len(nonzero) or any((nonzero == opaque).mean() > 0.8 for opaque in (1, 255, 65535))


BINARY_MASK = MaskEncoding.from_codes("mask", kept=[0], excluded=[1, 255])
ALPHA = MaskEncoding("alpha or mask band", partial(np.equal, 0), _has_alpha_values)
_FMASK_CODES = 1, 3, 255, *range(0, 256, 2)
FMASK = MaskEncoding("Fmask", _find_fmask_exclusions, partial(has_only_codes, _FMASK_CODES), True)
UNNAMED_FMASK = MaskEncoding("Fmask", _find_fmask_exclusions, partial(has_only_codes, (0, 1, 2, 3, 4, 255)))
