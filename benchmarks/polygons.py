"""Default training on 10,000 polygons over 10980² x 12: (rsfeature - its start-up) / read baseline"""

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from benchmarks.measure import PEER_COMMAND, RSFEATURE, format_ratio
from benchmarks.scenes import DEFLATE, FIELD_SIDE, TILED, SceneGenerator

PROFILES = {
    "uncompressed": TILED,
    "uncompressed, pixel-interleaved": TILED | {"interleave": "pixel"},
    "deflate": TILED | DEFLATE,
}


def write_hexagons(rng, labels_path, polygon_count, path):
    """Write polygons of about 200 pixels, each inside one field. They intersect nearly every block."""
    with rasterio.open(labels_path) as raster:
        fields_per_side = raster.width // FIELD_SIDE
        field_indices = rng.permutation(fields_per_side**2)[:polygon_count]
        rows, columns = (np.array(np.divmod(field_indices, fields_per_side)) + 0.5) * FIELD_SIDE
        ids = raster.read(1)[rows.astype(int), columns.astype(int)].astype("int32")
        offsets = rng.uniform(5, 12, (len(ids), 6)) * np.exp(2j * np.pi * np.arange(6) / 6)
        vertices = raster.transform @ (columns[:, None] + offsets.real, rows[:, None] + offsets.imag)
        shapes = shapely.to_wkb(shapely.polygons(np.stack(vertices, axis=2)))
        pyogrio.raw.write(path, shapes, [ids], ["class"], geometry_type="Polygon", crs=raster.crs.to_wkt())
    return path


def generate_rows(benchmark):
    generator = SceneGenerator(benchmark.create_rng())
    labels_path, model_path = benchmark.directory / "labels.tif", benchmark.output_directory / "model.json"
    for layout, profile in PROFILES.items():
        commands = []
        for side in 8 * FIELD_SIDE, benchmark.scale_side(10980):
            scene = generator.write_scene(benchmark.directory / f"{side}.tif", side, labels_path, **profile)
            polygons = write_hexagons(generator.rng, labels_path, 10_000, scene.with_suffix(".gpkg"))
            commands.append([RSFEATURE, "train", scene, "--labels", polygons, "-o", model_path])
        startup_run, run, read_run = benchmark.time_commands(*commands, [*PEER_COMMAND, "read", scene])
        yield {
            "tiled GeoTIFF": layout,
            "rsfeature": run,
            "on a tiny scene": startup_run,
            "read baseline": read_run,
            "ratio": format_ratio((run.seconds - startup_run.seconds) / read_run.seconds),
            "memory": f"{run.megabytes:.0f} MB",
        }
