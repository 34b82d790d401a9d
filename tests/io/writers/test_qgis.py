"""Open a map and a mosaic in Debian's QGIS, headless."""

import json
import os
import subprocess

import numpy as np
import pytest

from tests.helpers import make_three_class_scene, write_raster, write_tiles

SYSTEM_PYTHON = "/usr/bin/python3"
SCRIPT = """
import json, sys
from qgis.core import QgsApplication, QgsRasterLayer
application = QgsApplication([], False)
application.initQgis()
for path in sys.argv[1:]:
    layer = QgsRasterLayer(path, "map", "gdal")
    legend = [[entry.value, entry.label, entry.color.name()] for entry in layer.renderer().classes()]
    print(json.dumps({"legend": legend, "nodata": layer.dataProvider().sourceNoDataValue(1)}), flush=True)
"""


@pytest.fixture(scope="module")
def qgis(tmp_path_factory):
    if subprocess.run(f"{SYSTEM_PYTHON} -c 'import qgis.core'", shell=True, capture_output=True).returncode:
        pytest.skip("python3-qgis is not installed")
    environment = {
        "PATH": os.defpath,
        "QT_QPA_PLATFORM": "offscreen",
        "HOME": str(tmp_path_factory.mktemp("home")),
    }

    def read_legends(*paths):
        process = subprocess.run(
            [SYSTEM_PYTHON, "-c", SCRIPT, *paths], env=environment, capture_output=True, text=True
        )
        assert len(process.stdout.splitlines()) == len(paths), process.stderr
        return [json.loads(line) for line in process.stdout.splitlines()]

    return read_legends


@pytest.mark.parametrize(("ids", "options"), [([1, 2, 3], []), ([43, 65, 311], ["--cog"])])
def test_qgis_reads_class_names_colors_and_nodata(cli, qgis, tmp_path, ids, options):
    legend = [[ids[0], "Forêt", "#117733"], [ids[1], "<b>x</b>", "#ddcc77"], [ids[2], "=1+1", "#332288"]]
    rows = "\n".join(",".join(map(str, row)) for row in legend)
    (tmp_path / "labels.csv").write_text(f"id,name,color\n{rows}\n", encoding="utf-8")
    labels = write_raster(tmp_path / "labels.tif", np.array(ids, np.uint16)[make_three_class_scene()[1] - 1])
    tiles = write_tiles(tmp_path / "tiles", 2)
    cli("train", tiles, "--labels", labels, "-o", tmp_path / "model.json")
    cli("classify", tmp_path / "model.json", tiles, "-o", tmp_path / "out", *options)
    for result in qgis(tmp_path / "out/tile000_classes.tif", tmp_path / "out/classes.vrt"):
        assert [row for row in result["legend"] if row[0] in ids] == legend
        assert result["nodata"] == 0
