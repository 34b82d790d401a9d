"""The values that represent classes, missing pixels and rejected pixels in a class map."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from rsfeature.errors import RsfeatureError


@dataclass(frozen=True)
class ClassMapEncoding:
    """The `dtype` of a class map, and its values: `class_ids`, `nodata` and `rejected`."""

    class_ids: tuple[int, ...]
    nodata: int
    rejected: int
    dtype: str

    @classmethod
    def from_class_ids(cls, ids: tuple[int, ...]) -> Self:
        """Select the smallest dtype that holds `ids` and two unused codes. Nodata is 0 unless 0 is an id."""
        for dtype in ("uint8", "uint16", "int16", "uint32", "int32"):
            minimum, maximum = np.iinfo(dtype).min, np.iinfo(dtype).max
            unused = [code for code in (0, *range(maximum, maximum - len(ids) - 2, -1)) if code not in ids]
            if minimum <= min(ids) and max(ids) <= maximum and unused[1] > 0:
                return cls(ids, unused[0], unused[1], dtype)
        raise RsfeatureError(f"Class ids {min(ids)} to {max(ids)} do not fit in 32 bits. Use smaller ids.")

    @property
    def codes(self) -> np.ndarray:
        """The lookup table from class index to map value. Index -2 is `rejected`, and -1 is `nodata`."""
        return np.array([*self.class_ids, self.rejected, self.nodata], self.dtype)
