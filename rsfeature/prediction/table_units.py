"""Apply a model to rasters when its table held their stored numbers, and not their measurements."""

from dataclasses import replace

from rsfeature.raster.scene import Scene

_MAX_STORED_VALUE = 65535


def match_table_units(scene: Scene, table_magnitude: float) -> Scene:
    """Ignore the declared scale of `scene` if no 16-bit number could be scaled to `table_magnitude`.

    With an offset, the table may or may not include it, so the scene is left to the check of its units.
    """
    bands = [scene.source_bands[index] for index in scene.selected_bands]
    if not all(
        0 < band.scale * _MAX_STORED_VALUE < table_magnitude and band.scale < 1 and not band.offset
        for band in bands
    ):
        return scene
    note = (
        f"The model's table holds stored numbers, so the declared scale of {bands[0].scale:g} is not applied."
    )
    source_bands = tuple(replace(band, scale=1.0) for band in scene.source_bands)
    return replace(scene, source_bands=source_bands, notes=(*scene.notes, note))
