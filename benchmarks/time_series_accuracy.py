"""Compare the accuracy on real time series with that of linear interpolation and a tree ensemble.

RSFEATURE_TEST_DATA=DIRECTORY python -m benchmarks.time_series_accuracy [slovenia] [rondonia] [mato_grosso]

Errors are mean class errors in percent. The peers' votes are divided by the class sizes, like equal priors.
"""

import os
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

import numpy as np
import pandas as pd
import rasterio
import xarray
from lightgbm import LGBMClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GroupKFold, StratifiedKFold

import rsfeature

PEERS = {
    "forest": lambda: RandomForestClassifier(200, n_jobs=-1, random_state=0),
    "LightGBM": lambda: LGBMClassifier(verbose=-1, random_state=0),
}
BLOCK_SIZES = 20, 25, 33, 50


def interpolate_linearly(values, days, steps):
    """Interpolate (sample, date, band) `values`, NaN where cloudy, to `steps`. Return (sample, feature)."""
    result = np.zeros((len(values), len(steps), values.shape[2]), np.float32)
    for series, output in zip(values, result, strict=True):
        if (is_clear := np.isfinite(series).all(axis=1)).any():
            position = np.interp(steps, days[is_clear], np.arange(is_clear.sum()))
            clear, share = series[is_clear], (position % 1)[:, None]
            output[:] = (
                clear[position.astype(int)] * (1 - share) + clear[np.ceil(position).astype(int)] * share
            )
    return result.reshape(len(values), -1)


def fit_peers(features, classes):
    """Return a prediction function for each peer."""
    ids, counts = np.unique(classes, return_counts=True)
    models = {name: build_model().fit(features, classes) for name, build_model in PEERS.items()}
    return {
        name: lambda x, model=model: ids[(model.predict_proba(x) / counts).argmax(axis=1)]
        for name, model in models.items()
    }


def compute_error(predicted, classes):
    return 100 * np.mean(
        [np.mean(predicted[classes == class_id] != class_id) for class_id in np.unique(classes)]
    )


def compare_on_slovenia(directory, scratch):
    """Train on one colour of a checkerboard in one year, and test on the other colour in both years."""
    root, features, scenes = directory / "slovenia_s2", {}, {}
    with rasterio.open(root / "labels.tif") as raster:
        labels = raster.read(1)
    labels[labels == 1] = 0  # this class has 11 pixels
    for year in 2016, 2017:
        scenes[year] = {"stack": True, "mask": root / "masks", "datetime": str(year)}
        stack = rsfeature.open_scene(root / "scenes", **scenes[year]).compute()
        values = stack.where(~stack.masked).values.reshape(-1, 13, labels.size).transpose(2, 0, 1)
        days = stack.acquisition_date.dt.dayofyear.values[::13]
        features[year] = interpolate_linearly(values, days, np.arange(15, 365, 30))
    rows, columns = np.indices(labels.shape)
    for size in BLOCK_SIZES:
        errors = defaultdict(list)
        for year, colour in np.ndindex(2, 2):
            year, is_training = 2016 + year, (rows // size + columns // size) % 2 == colour
            training, test = np.flatnonzero(labels * is_training), np.flatnonzero(labels * ~is_training)
            model = rsfeature.train(root / "scenes", labels * is_training, **scenes[year])
            peers = fit_peers(features[year][training], labels.flat[training])
            for other_year in scenes:
                case = "same year" if other_year == year else "other year"
                classes = model.classify(root / "scenes", **scenes[other_year]).values
                assert (classes > 0).mean() >= 0.99
                predictions = {name: predict(features[other_year][test]) for name, predict in peers.items()}
                for name, predicted in ({"rsfeature": classes.flat[test]} | predictions).items():
                    errors[case, name].append(compute_error(predicted, labels.flat[test]))
        for case in "same year", "other year":
            yield (
                f"Slovenia, {size}-pixel blocks, {case}",
                {name: np.mean(row) for (key, name), row in errors.items() if key == case},
            )


def classify_samples(model, values, dates, band_names):
    """Classify (sample, date, band) `values` as an image of one row."""
    coords = {"time": np.array(dates, "datetime64[s]"), "band": list(band_names)}
    cube = xarray.DataArray(values.transpose(1, 2, 0)[:, :, None], coords, ("time", "band", "y", "x"))
    return model.classify(cube, stack=True).values[0]


def compare_on_rondonia(directory, scratch):
    """Use three folds of 0.1° cells. The cloudier test rows also have the gaps of other rows."""
    table = pd.read_csv(directory / "rondonia_s2/samples.csv")
    table["label"] = classes = table["label"].factorize(sort=True)[0] + 1
    band_names, dates = (
        list(dict.fromkeys(name.split("_")[part] for name in table.columns[4:])) for part in (0, 1)
    )
    values = table.iloc[:, 4:].to_numpy(float).reshape(len(table), len(dates), -1)
    cloudier, rng = values.copy(), np.random.default_rng(0)
    while np.isnan(cloudier).mean() < 2 * np.isnan(values).mean():
        rows = rng.choice(len(values), 100)
        cloudier[rows] += 0 * values[rng.choice(len(values), 100)]
    days = np.array(dates, "datetime64[D]").astype(int)
    cases = {"as is": values, "twice the gaps": cloudier}
    features = {case: interpolate_linearly(array, days, days) for case, array in cases.items()}
    predictions = defaultdict(lambda: np.zeros_like(classes))
    cells = table.groupby([table["longitude"] // 0.1, table["latitude"] // 0.1]).ngroup()
    for training, test in GroupKFold(3, shuffle=True, random_state=0).split(table, groups=cells):
        table.iloc[training].to_csv(scratch / "training.csv", index=False)
        model = rsfeature.train(labels=scratch / "training.csv")
        peers = fit_peers(features["as is"][training], classes[training])
        for case, array in cases.items():
            predictions[case, "rsfeature"][test] = classify_samples(model, array[test], dates, band_names)
            for name, predict in peers.items():
                predictions[case, name][test] = predict(features[case][test])
    for case in cases:
        yield (
            f"Rondônia, by location, {case}",
            {name: compute_error(row, classes) for (key, name), row in predictions.items() if key == case},
        )


def compare_on_mato_grosso(directory, scratch):
    """Train on a table with a row for each sample and date. The random folds also give the overall error."""
    table, timelines = (
        pd.read_csv(directory / f"mato_grosso_modis/{name}.csv") for name in ("samples", "timelines")
    )
    classes, band_names = table["label"].factorize(sort=True)[0] + 1, ["NDVI", "EVI", "NIR", "MIR"]
    features = table.iloc[:, 4:].to_numpy(float)
    values = features.reshape(len(table), -1, len(band_names))
    dates = timelines.set_index("t01", drop=False).loc[table["start_date"]].to_numpy(str)
    splits = {
        "by location": GroupKFold(5, shuffle=True, random_state=0).split(
            table, groups=table.groupby(["longitude", "latitude"]).ngroup()
        ),
        "by year": GroupKFold(5).split(table, groups=table["start_date"]),
        "five random folds": StratifiedKFold(5, shuffle=True, random_state=0).split(table, classes),
    }
    for case, folds in splits.items():
        predictions = defaultdict(lambda: np.zeros_like(classes))
        for training, test in folds:
            rows = pd.DataFrame(values[training].reshape(-1, len(band_names)), columns=band_names)
            rows["sample_id"], rows["class"] = np.repeat(
                [training, classes[training]], dates.shape[1], axis=1
            )
            rows.assign(date=dates[training].ravel()).to_csv(scratch / "training.csv", index=False)
            model = rsfeature.train(labels=scratch / "training.csv")
            predictions["rsfeature"][test] = classify_samples(model, values[test], dates[test[0]], band_names)
            for name, predict in fit_peers(features[training], classes[training]).items():
                predictions[name][test] = predict(features[test])
        yield f"Mato Grosso, {case}", {name: compute_error(row, classes) for name, row in predictions.items()}
    yield (
        f"Mato Grosso, {case}, overall error",
        {name: 100 * np.mean(row != classes) for name, row in predictions.items()},
    )


def main():
    names = "rsfeature", *PEERS
    print("| Series |", " | ".join(names), "|\n" + "| --- " * (len(names) + 1) + "|")
    comparisons = {
        "slovenia": compare_on_slovenia,
        "rondonia": compare_on_rondonia,
        "mato_grosso": compare_on_mato_grosso,
    }
    with tempfile.TemporaryDirectory() as scratch:
        for key in sys.argv[1:] or comparisons:
            for case, errors in comparisons[key](Path(os.environ["RSFEATURE_TEST_DATA"]), Path(scratch)):
                print(f"| {case} |", " | ".join(f"{errors[name]:.1f}" for name in names), "|", flush=True)


if __name__ == "__main__":
    main()
