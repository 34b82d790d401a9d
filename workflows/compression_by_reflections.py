"""Decell and Marani's band compression, on nine classes of Indian Pines.

Tabulate the bound by reflection and descent step, compare the greedy sequence with the best known bound,
and compare the bound with the error of the Bayes rule on simulated pixels.

    python workflows/compression_by_reflections.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.stats import multivariate_normal

import rsfeature

SCENE_DIRECTORY = Path(__file__).parents[1] / "sample_scenes" / "indian_pines"
CLASS_IDS = (2, 3, 5, 6, 8, 10, 11, 12, 14)  # The classes with well over 200 pixels.
K_VALUES = (1, 2, 3, 6, 12)
SAMPLES_PER_CLASS = 20_000


def simulate_error(stats: rsfeature.ClassStatistics) -> float:
    """Estimate by Monte Carlo the error of the Bayes rule for the Gaussians of `stats`, with equal priors."""
    gaussians = list(map(multivariate_normal, stats.means, stats.covariances, strict=True))
    errors = []
    for class_index, source in enumerate(gaussians):
        pixels = source.rvs(SAMPLES_PER_CLASS, random_state=class_index)
        predicted = np.argmax([gaussian.logpdf(pixels) for gaussian in gaussians], axis=0)
        errors.append(np.mean(predicted != class_index))
    return float(np.mean(errors))


def compare_bounds(stats: rsfeature.ClassStatistics, k: int) -> dict[str, float]:
    """Test the conjecture that `k` greedy reflections reach the optimum, and that more have no effect."""
    greedy, best = rsfeature.householder_descent(stats, k, reflections=5 * k), rsfeature.compress(stats, k)
    return {
        "k": k,
        "after k reflections": greedy.table[k - 1, -1],
        "after 5k reflections": greedy.bound,
        "best known": best.bound,
        "Monte Carlo error": simulate_error(stats.project(best.matrix)),
    }


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    labels = rsfeature.open_scene(SCENE_DIRECTORY / "labels.tif").values[0]
    labels = np.where(np.isin(labels, CLASS_IDS), labels, 0).astype(np.uint8)
    scene = rsfeature.open_scene(SCENE_DIRECTORY / "scene.tif").values
    stats = rsfeature.train(scene, labels, method="none", regularize="none").statistics

    descent = rsfeature.householder_descent(stats, k=6, reflections=18)
    table = pd.DataFrame(descent.table, index=pd.RangeIndex(1, 19, name="reflection")).add_prefix("step ")
    table.to_csv(output_directory / "bound_by_reflection.csv")
    print(f"The bound with k = 6; all bands give {rsfeature.bhattacharyya_bound(stats):.4g}")
    print(table.iloc[:, [0, 1, 2, 5, 10, 20, 30]].round(4).to_string(), end="\n\n")

    rows = dask.compute(*(dask.delayed(compare_bounds)(stats, k) for k in K_VALUES))
    comparison = pd.DataFrame(rows).set_index("k")
    comparison.to_csv(output_directory / "conjecture.csv")
    print(comparison.round(4).to_string())

    figure = Figure(figsize=(10, 4), layout="constrained")
    history_axes, comparison_axes = figure.subplots(1, 2)
    history_axes.semilogy(np.linspace(0, 18, len(descent.history)), descent.history, label="greedy sequence")
    history_axes.axhline(comparison.loc[6, "best known"], color="black", linestyle=":", label="best known")
    history_axes.set(xlabel="reflections", ylabel="bound", title="k = 6")
    history_axes.legend()
    comparison.plot(ax=comparison_axes, logy=True, marker="o", ylabel="bound or error")
    figure.savefig(output_directory / "compression.png", dpi=120)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
