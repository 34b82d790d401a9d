"""Open the scene arguments of Python callers: one or several, as paths, STAC objects or arrays."""

from collections.abc import Iterable, Sequence
from typing import Any

from rsfeature.errors import RsfeatureError
from rsfeature.formatting import format_names
from rsfeature.io.discovery.grouping import group_items
from rsfeature.io.discovery.scene_finder import find_scenes
from rsfeature.io.discovery.stac.arguments import is_stac_object
from rsfeature.options import SceneOptions, is_location
from rsfeature.raster.scene import Scene, UnreadableScene
from rsfeature.storage.gdal_scope import clear_remote_cache
lazy from rsfeature.io.sources.aoi_source import crop_scenes
lazy from rsfeature.io.sources.array_source import open_array_scene
lazy from rsfeature.io.sources.xarray_import import normalize_dataarray


def ensure_list(value: Any) -> list[Any]:
    """Convert `value`, which is None, one location, STAC object or array, or an iterable, to a list."""
    if value is None:
        return []
    is_single = _is_discoverable(value) or hasattr(value, "ndim") or hasattr(value, "dims")
    return [value] if is_single else list(value)


def _is_discoverable(value: Any) -> bool:
    return is_location(value) or is_stac_object(value)


def open_scenes(
    inputs: Any, options: SceneOptions, ignore: Sequence[str] = (), is_plan: bool = False
) -> list[Scene | UnreadableScene]:
    """Open `inputs`: paths, STAC objects, ndarrays or xarray objects. A list of scenes is returned unchanged.

    `ignore` lists files, such as labels, that are not scenes even if they are in a directory of scenes.
    With `is_plan`, the scenes of STAC items are only described, and must not be read.
    """
    sources = ensure_list(inputs)
    if sources and isinstance(sources[0], Scene | UnreadableScene):
        return sources
    clear_remote_cache()
    locations = list(filter(_is_discoverable, sources))
    scenes = find_scenes(locations, options, ignore, is_plan) if locations or options.scenes else []
    arrays = [source for source in sources if not _is_discoverable(source)]
    groups = group_items(arrays, _get_array_footprint) if options.stack else arrays
    scenes += [open_array_scene(group, options) for group in groups]
    if options.aoi is None:
        return scenes
    crops = crop_scenes([scene for scene in scenes if isinstance(scene, Scene)], options.aoi)
    items = (crops.get(scene) if isinstance(scene, Scene) else scene for scene in scenes)
    return list(filter(None, items))


def _get_array_footprint(array: Any) -> tuple[Any, ...]:
    """Return a key that is equal for the dates of one place."""
    if not hasattr(array, "dims"):
        return array.shape[-2:]
    cube = normalize_dataarray(array, folds_mask=False)
    return tuple(cube[dim].values.tobytes() for dim in cube.dims[-2:])


def open_scenes_strict(inputs: Any, options: SceneOptions, ignore: Sequence[str] = ()) -> list[Scene]:
    """Call `open_scenes`, and raise on any unreadable scene, for results that depend on every scene."""
    scenes = []
    for scene in open_scenes(inputs, options, ignore):
        if isinstance(scene, UnreadableScene):
            raise RsfeatureError(scene.error)
        scenes.append(scene)
    return scenes


def open_single_scene(inputs: Any, options: SceneOptions) -> Scene:
    """Open `inputs`, which must resolve to exactly one readable scene."""
    scenes = open_scenes_strict(inputs, options)
    if len(scenes) != 1:
        names = format_names([scene.name for scene in scenes], 3) or "no input"
        raise RsfeatureError(
            f"Expected 1 scene, got {len(scenes)} scenes ({names}). Open each separately, or pass --stack."
        )
    return scenes[0]


def list_input_files(scenes: Iterable[Scene | UnreadableScene]) -> list[str]:
    """List the raster and label files of the readable `scenes`."""
    return [file for scene in scenes if isinstance(scene, Scene) for file in (*scene.files, *scene.labels)]
