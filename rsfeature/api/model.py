"""The public `Model` class, which applies a fitted model to arrays."""

import html
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, Unpack, overload

import numpy as np
lazy import pystac
lazy import xarray

from rsfeature.api.signatures import accept_keywords
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.discovery.inputs import ensure_list
from rsfeature.keywords import (
    BandsUsedKeywords,
    ClassifyArrayKeywords,
    DecisionArrayKeywords,
    ReduceArrayKeywords,
)
from rsfeature.model.file import write_model
from rsfeature.model.fitted import FittedModel
from rsfeature.model.summary import build_candidate_table, build_class_table, format_headline, format_model
from rsfeature.options import Location, Settings, is_location
from rsfeature.outputs import OUTPUT_TYPES
from rsfeature.prediction.block_loop import predict_array
from rsfeature.prediction.predictor import BlockPredictor
from rsfeature.storage.urls import redact_credentials
lazy from rsfeature.prediction.dataarrays import predict_dataarray

type Raster = np.ndarray | xarray.DataArray | xarray.Dataset
type SceneLocation = Location | pystac.Item | pystac.ItemCollection | pystac.Catalog
type XarrayInput = xarray.DataArray | xarray.Dataset | SceneLocation | Sequence[SceneLocation]
type Pair[Array] = tuple[Array, Array]
type RasterResult = np.ndarray | xarray.DataArray


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Model(FittedModel):
    """A trained model. Its attributes are the fields of the model file.

    Its methods return an ndarray for an ndarray, and a DataArray for a DataArray, a Dataset or a path. The
    DataArray is lazy for a path or a Dask array. Dask then computes it chunk by chunk, so `workers` and
    `block_size` apply only to arrays in memory.
    """

    @overload
    def classify(self, scene: np.ndarray, **options: Unpack[DecisionArrayKeywords]) -> np.ndarray: ...
    @overload
    def classify(self, scene: XarrayInput, **options: Unpack[DecisionArrayKeywords]) -> xarray.DataArray: ...
    @overload
    def classify(
        self, scene: np.ndarray, *, confidence: Literal[True], **options: Unpack[DecisionArrayKeywords]
    ) -> Pair[np.ndarray]: ...
    @overload
    def classify(
        self, scene: XarrayInput, *, confidence: Literal[True], **options: Unpack[DecisionArrayKeywords]
    ) -> Pair[xarray.DataArray]: ...
    @overload
    def classify(self, scene: np.ndarray, **options: Unpack[ClassifyArrayKeywords]) -> Any: ...
    @overload
    def classify(self, scene: XarrayInput, **options: Unpack[ClassifyArrayKeywords]) -> Any: ...
    @accept_keywords(ClassifyArrayKeywords)
    def classify(
        self, scene: np.ndarray | XarrayInput, **options: Unpack[ClassifyArrayKeywords]
    ) -> RasterResult | Pair[RasterResult]:
        """Classify one scene.

        Parameters
        ----------
        scene : array or path
            A (band, y, x) ndarray, an xarray object, or a scene in any form that the command takes.

        Returns
        -------
        classes : numpy.ndarray or xarray.DataArray
            The (y, x) class ids.
        confidence : numpy.ndarray or xarray.DataArray
            Only with `confidence=True`, as the second of a pair: the probability that the class is right.
        """
        outputs = self._predict_outputs(scene, Settings.from_keywords(**options), "classes")
        return (outputs["classes"], outputs["confidence"]) if "confidence" in outputs else outputs["classes"]

    @accept_keywords(ReduceArrayKeywords)
    def reduce(self, scene: np.ndarray | XarrayInput, **options: Unpack[ReduceArrayKeywords]) -> RasterResult:
        """Compress the bands of one scene.

        Parameters
        ----------
        scene : array or path
            As for `classify`.

        Returns
        -------
        numpy.ndarray or xarray.DataArray
            The (k, y, x) float32 reduced bands, NaN where a pixel is missing.
        """
        return self._predict_outputs(scene, Settings.from_keywords(**options), "reduced")["reduced"]

    @accept_keywords(BandsUsedKeywords)
    def bands_used(
        self, scene: np.ndarray | XarrayInput, **options: Unpack[BandsUsedKeywords]
    ) -> RasterResult:
        """Count the bands that the sequential rule uses before it reaches `threshold`.

        Parameters
        ----------
        scene : array or path
            As for `classify`.

        Returns
        -------
        numpy.ndarray or xarray.DataArray
            The (y, x) counts, 0 where a pixel is missing.
        """
        if (rule := self.options.rule) != "sequential":
            raise RsfeatureError(f"`--rule {rule}` uses every band. Train with `--rule sequential`.")
        return self._predict_outputs(scene, Settings.from_keywords(**options), "classes")["bands_used"]

    def save(self, path: Location) -> None:
        """Write the model as JSON.

        Parameters
        ----------
        path : path or URL
            The model file. An existing model is replaced; any other file is an error.
        """
        write_model(self, path)

    def _predict_outputs(self, scene: Any, settings: Settings, primary_output: str) -> dict[str, Any]:
        first, *others = ensure_list(scene) or [None]
        is_array = first is not None and not is_location(first)
        if is_array and settings.scene.scenes:
            option = redact_credentials(format_option("scenes", settings.scene.scenes))
            raise RsfeatureError(f"{option} has no effect on an array. Give it to `open_scene` instead.")
        if is_array and others and not settings.scene.stack:
            raise RsfeatureError(
                f"Expected 1 array, got {len(others) + 1}. Map each separately, or pass --stack."
            )
        predictor = BlockPredictor(self, settings.map, primary_output)
        if not isinstance(first, np.ndarray) or settings.scene.changes_grid:
            return predict_dataarray(predictor, scene, settings)
        scene = [first, *others] if others else first
        outputs = predict_array(predictor, scene, settings)
        return {
            name: array if OUTPUT_TYPES[name].has_band_dimension else array[0]
            for name, array in outputs.items()
        }

    def __repr__(self) -> str:
        return format_model(self)

    def _repr_html_(self) -> str:
        lines = "<br>".join(map(html.escape, format_headline(self)))
        tables = map(_format_html_table, [build_class_table(self), build_candidate_table(self)])
        return f"<p>{lines}</p>{''.join(tables)}"


def _format_html_table(rows: list[tuple[str, ...]]) -> str:
    """Format `rows`, of which the first is the header, with every cell escaped."""
    markup = ""
    for index, row in enumerate(rows):
        tag = "td" if index else "th"
        markup += f"<tr>{''.join(f'<{tag}>{html.escape(cell)}</{tag}>' for cell in row)}</tr>"
    return f"<table>{markup}</table>"
