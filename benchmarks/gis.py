"""GRASS and Orfeo ToolBox, as whole processes: 7000 x 7000 x 12, 9 classes, all 12 bands kept"""

import shutil
import subprocess

import numpy as np
import pyogrio.raw
import rasterio
import shapely

from benchmarks.measure import RSFEATURE
from benchmarks.scenes import FIELD_SIDE, TILED, SceneGenerator

GROUP_ARGUMENTS = "group=scene", "subgroup=scene"


def run_command(*command):
    subprocess.run(list(map(str, command)), check=True, capture_output=True)


def write_field_polygons(labels_path, path):
    """Write the top-left 6 x 6 fields of a label raster as polygons, which Orfeo ToolBox needs to train."""
    with rasterio.open(labels_path) as raster:
        rows, columns = np.mgrid[:6, :6].reshape(2, -1) * FIELD_SIDE
        ids, crs = raster.read(1)[rows, columns].astype("int32"), raster.crs.to_wkt()
        lower_left = raster.transform @ (columns, rows + FIELD_SIDE)
        upper_right = raster.transform @ (columns + FIELD_SIDE, rows)
    boxes = shapely.box(*lower_left, *upper_right)
    pyogrio.raw.write(path, shapely.to_wkb(boxes), [ids], ["id"], geometry_type="Polygon", crs=crs)
    return path


def generate_rows(benchmark):
    if not all(map(shutil.which, ["grass", "otbcli_ImageClassifier"])):
        yield {"skipped": "install grass-core, otb-bin and libotb-apps"}
        return
    directory, output_directory = benchmark.directory, benchmark.output_directory
    labels, model, otb_model = directory / "labels.tif", directory / "model.json", directory / "otb.txt"
    generator = SceneGenerator(benchmark.create_rng())
    scene = generator.write_scene(directory / "scene.tif", benchmark.scale_side(7000), labels, **TILED)
    train_command = RSFEATURE, "train", scene, "--labels", labels, "-k", 12, "--regularize", "none", "-o"
    classify_command = RSFEATURE, "classify", model, scene, "-o", output_directory
    run_command(*train_command, model)

    # GRASS works on an imported copy of the scene. The import is not timed.
    run_command("grass", "-c", scene, "-e", directory / "grass")
    grass = "grass", directory / "grass/PERMANENT", "--exec"
    for name, path in {"band": scene, "labels": labels}.items():
        run_command(*grass, "r.in.gdal", f"input={path}", f"output={name}")
    band_names = ",".join(f"band.{band}" for band in range(1, 13))
    run_command(*grass, "i.group", *GROUP_ARGUMENTS, f"input={band_names}")
    signature_arguments = *GROUP_ARGUMENTS, "trainingmap=labels", "--overwrite"
    # One subclass per class matches rsfeature's model, and is the fastest setting for i.smap.
    run_command(*grass, "g.region", "raster=labels", "n=5900000", "s=5897000", "w=300000", "e=303000")
    run_command(*grass, "i.gensigset", *signature_arguments, "signaturefile=set", "maxsig=1")
    run_command(*grass, "g.region", "raster=labels")
    polygons = write_field_polygons(labels, directory / "fields.gpkg")
    run_command(
        "otbcli_TrainImagesClassifier", "-io.il", scene, "-io.vd", polygons,
        "-sample.vfn", "id", "-classifier", "bayes", "-io.out", otb_model,
    )  # fmt: skip

    otb_map = output_directory / "otb.tif"
    classify_run = benchmark.time_command(*classify_command)
    cases = {
        ("`train`, every pixel labelled", "GRASS `i.gensig`"): (
            benchmark.time_command(*train_command, output_directory / "model.json"),
            [*grass, "i.gensig", *signature_arguments, "signaturefile=plain"],
        ),
        ("`classify`", "GRASS `i.maxlik`"): (
            classify_run,
            [*grass, "i.maxlik", *GROUP_ARGUMENTS, "signaturefile=plain", "output=maxlik"],
        ),
        ("`classify`", "Orfeo ToolBox `bayes`"): (
            classify_run,
            ["otbcli_ImageClassifier", "-in", scene, "-model", otb_model, "-out", otb_map],
        ),
        ("`classify --context`", "GRASS `i.smap`"): (
            benchmark.time_command(*classify_command, "--context"),
            [*grass, "i.smap", *GROUP_ARGUMENTS, "signaturefile=set", "output=smap"],
        ),
    }
    for (case, peer), (run, peer_command) in cases.items():
        peer_run = benchmark.time_command(*peer_command, repeat_count=1)
        speedup = peer_run / run
        yield {"case": case, "rsfeature": run, "peer": peer, "peer time": peer_run, "speed-up": speedup}
