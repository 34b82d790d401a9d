"""Apply a `BlockPredictor` to xarray objects of any chunks and dimension order. Lazy input stays lazy."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray

from rsfeature.io.discovery.inputs import ensure_list, open_single_scene
from rsfeature.io.sources.xarray_export import export_dataarray
from rsfeature.io.sources.xarray_import import MASK_COORDINATE
from rsfeature.io.sources.xarray_stacks import prepare_dataarray
from rsfeature.io.writers.gdal_legend import build_legend_tags
from rsfeature.io.writers.output_spec import OutputSpec
from rsfeature.options import SceneOptions, Settings
from rsfeature.outputs import OUTPUT_TYPES
from rsfeature.prediction.block_loop import predict_array
from rsfeature.prediction.dask_graph import predict_dask_array
from rsfeature.prediction.predictor import BlockPredictor


def predict_dataarray(
    predictor: BlockPredictor, scene: Any, settings: Settings
) -> dict[str, xarray.DataArray]:
    """Return each output of an xarray object or a location. Extra dimensions, such as time, broadcast."""
    arrays = ensure_list(scene)
    if not (arrays and hasattr(arrays[0], "dims")) or settings.scene.changes_grid:
        scene = open_single_scene(scene, settings.scene)
        arrays = [scene := export_dataarray(predictor.apply_band_selection(scene, settings.scene))]
        settings = replace(settings, scene=SceneOptions())  # they are applied to the DataArray already
    cube = prepare_dataarray(arrays, settings.scene)
    settings = replace(settings, scene=replace(settings.scene, stack=False, datetime=None))
    if cube.chunks:
        outputs = predict_dask_array(predictor, cube, settings.scene)
    else:
        outputs = _predict_in_memory(predictor, cube, settings)
    dims = scene.dims if isinstance(scene, xarray.DataArray) else cube.dims
    return {
        name: _build_dataarray(outputs[name], cube, name, spec).transpose(..., *dims, missing_dims="ignore")
        for name, spec in predictor.output_specs.items()
    }


def _predict_in_memory(
    predictor: BlockPredictor, cube: xarray.DataArray, settings: Settings
) -> dict[str, Any]:
    """Predict each (band, y, x) slice of `cube`, and stack the outputs along its leading dimensions."""
    if cube.ndim == 3:
        return predict_array(predictor, cube, settings)
    slice_outputs = [_predict_in_memory(predictor, cube[index], settings) for index in range(len(cube))]
    return {name: np.stack([outputs[name] for outputs in slice_outputs]) for name in predictor.output_specs}


def _build_dataarray(array: Any, cube: xarray.DataArray, name: str, spec: OutputSpec) -> xarray.DataArray:
    """Attach the coordinates and CRS of `cube`, and the nodata value and legend of `spec`, to `array`."""
    band = cube.dims[-3]
    coords = {key: coord for key, coord in cube.coords.items() if band not in coord.dims}
    coords.pop(MASK_COORDINATE, None)
    attrs: dict[str, Any] = {"_FillValue": np.dtype(spec.dtype).type(spec.nodata), **build_legend_tags(spec)}
    if spec.classes:
        attrs["flag_values"] = [map_class.id for map_class in spec.legend]
        attrs["flag_meanings"] = " ".join("_".join(map_class.name.split()) for map_class in spec.legend)
        attrs["flag_colors"] = " ".join(map_class.color for map_class in spec.legend)
    result = xarray.DataArray(array, coords, cube.dims, name, attrs)
    if OUTPUT_TYPES[name].has_band_dimension:
        result = result.assign_coords({band: np.arange(len(spec.band_names)) + 1})
    else:
        result = result.squeeze(band)
    if grid_mapping := cube.encoding.get("grid_mapping") or cube.attrs.get("grid_mapping"):
        result.encoding["grid_mapping"] = grid_mapping
    return result
