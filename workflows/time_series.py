"""Train on one cloudy season and map another year, which has other dates.

python workflows/time_series.py OUTPUT_DIRECTORY

Both seasons are simulated from the North Carolina sample scene: each class gets its own green-up, and each
acquisition its own haze and clouds. The accuracy that this prints says nothing about real series.
"""

import sys
from datetime import date, timedelta
from pathlib import Path

import numpy as np
import rasterio
from scipy.ndimage import zoom

import rsfeature

SAMPLE_DIRECTORY = Path(__file__).parents[1] / "sample_scenes" / "north_carolina"
RED_INDEX, NIR_INDEX = 2, 3


def simulate_season(directory, first_date, step_days, seed):
    """Write an acquisition to `directory`/scenes, and its cloud mask to `directory`/masks, for each date."""
    scene, rng = SAMPLE_DIRECTORY / "scene.tif", np.random.default_rng(seed)
    with rasterio.open(scene) as raster:
        pixels, profile, names = raster.read(), raster.profile, raster.descriptions
    classes = (
        rsfeature.train(scene, SAMPLE_DIRECTORY / "labels.tif", k=3).classify(scene, context=True).values
    )
    for name in "scenes", "masks":
        (directory / name).mkdir(parents=True, exist_ok=True)
    for day in (first_date + timedelta(days) for days in range(0, 240, step_days)):
        greenness = np.exp(-(((day.timetuple().tm_yday - 90 - 25.0 * classes) / 45) ** 2))
        values = pixels * rng.normal(1, 0.04) + rng.normal(0, 2, pixels.shape)
        values[NIR_INDEX] += 40 * greenness
        values[RED_INDEX] -= 15 * greenness
        is_cloud = zoom(rng.normal(size=(8, 8)), np.divide(classes.shape, 8)) > rng.normal(0.5, 0.7)
        values = np.where(is_cloud, 240, values.clip(1, 255)) * (classes > 0)
        with rasterio.open(directory / f"scenes/nc_{day}.tif", "w", **profile) as raster:
            raster.write(values.astype(profile["dtype"]))
            raster.descriptions = names
        mask_profile = profile | {"count": 1, "dtype": "uint8", "nodata": None}
        with rasterio.open(directory / f"masks/nc_{day}_cloud.tif", "w", **mask_profile) as raster:
            raster.write(is_cloud.astype(np.uint8), 1)


output_directory, labels = Path(sys.argv[1]), SAMPLE_DIRECTORY / "labels.tif"
training, later = output_directory / "2021", output_directory / "2023"
simulate_season(training, date(2021, 3, 3), 16, seed=0)
simulate_season(later, date(2023, 2, 26), 10, seed=1)

options = {"stack": True, "confidence": True}
model, _ = rsfeature.run(
    training / "scenes", labels, training / "results", mask=training / "masks", **options
)
rsfeature.classify(model, later / "scenes", later / "map.tif", mask=later / "masks", **options)
print(rsfeature.assess(later / "map.tif", labels))
