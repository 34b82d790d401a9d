"""Scenes whose bands are computed, block by block, from those of another scene."""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Self

from rsfeature.raster.fill import DataRange
from rsfeature.raster.scene import Scene
from rsfeature.raster.source import Source


@dataclass(frozen=True, kw_only=True, eq=False)
class DerivedScene(Scene):
    """A subclass overrides `open`. Its `source_bands` only describe the results, and `base` has the masks."""

    base: Scene = field(repr=False)

    @classmethod
    def from_base(cls, base: Scene, **values: Any) -> Self:
        inherited: dict[str, Any] = {item.name: getattr(base, item.name) for item in fields(Scene)}
        inherited.update(values, base=base, masks=())
        return cls(**inherited)

    @property
    def stored(self) -> Scene:
        return self.base.stored

    @property
    def tile_shape(self) -> tuple[int, int]:
        return self.base.tile_shape

    @property
    def sources(self) -> list[Source]:
        return self.base.sources

    def compute_fingerprint(self, version_tokens: Mapping[Source, object] | None = None) -> str:
        """Return the fingerprint of `base`. The model determines how it is transformed."""
        return self.base.compute_fingerprint(version_tokens)

    def with_data_range(self, data_range: DataRange | None) -> Self:
        return replace(self, data_range=data_range, base=self.base.with_data_range(data_range))

    def explain_nodata(self) -> str:
        """Say which pixels are nodata, to follow "N% of the map is nodata:"."""
        raise NotImplementedError
