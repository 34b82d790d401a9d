"""Yabuuchi's feature ordering (1972): Table II, Figures 3 to 5, and sequential recognition of a real scene.

python workflows/sequential_recognition.py OUTPUT_DIRECTORY
"""

import sys
from pathlib import Path

import dask
import numpy as np
import pandas as pd
from matplotlib.figure import Figure

import rsfeature

SCENE_DIRECTORY = Path(__file__).parents[1] / "sample_scenes" / "indian_pines"
SEARCHES = ("natural", "effective", "ineffective")
VARIANCES = (1, 2**0.5, 2, 3, 4)
THRESHOLDS = (0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 0.999, 1.0)
FEATURE_COUNTS = np.arange(1, 9)


def build_example_statistics(variance: float) -> rsfeature.ClassStatistics:
    """Build the paper's three classes of hand-drawn figures, each measured in eight directions."""
    means = [[5] * 8, range(9, 1, -1), [8, 3] * 4]
    return rsfeature.ClassStatistics(means, [variance * np.eye(8)] * 3, [1] * 3)


def compute_scores(variance: float, criterion: str, search: str = "natural") -> list[float]:
    """Return `criterion` for the first 1 to 8 features of the paper's example, in the order of `search`."""
    return rsfeature.order_bands(build_example_statistics(variance), criterion, search).scores


def compute_table_ii() -> pd.DataFrame:
    stats = build_example_statistics(2)
    rows = {"each band alone, J": [rsfeature.expected_divergence(stats, bands=[band]) for band in range(8)]}
    for search in SEARCHES:
        scores = compute_scores(2, "divergence", search)
        rows |= {f"{search}, J": scores, f"{search}, error": rsfeature.divergence_error(scores)}
    return pd.DataFrame(rows, index=FEATURE_COUNTS).T


def plot_distances(figure: Figure) -> None:
    """Plot Figures 3 to 5 in the first five cells of a 3 x 2 grid."""
    *rows, (bound_axes, _) = figure.subplots(3, 2)
    for search_axes, variance_axes, criterion in zip(*rows, ("divergence", "bhattacharyya"), strict=True):
        for search in SEARCHES:
            search_axes.plot(FEATURE_COUNTS, compute_scores(1, criterion, search), "o-", label=search)
        for variance in VARIANCES:
            scores = compute_scores(variance, criterion)
            variance_axes.plot(FEATURE_COUNTS, scores, "o-", label=f"variance {variance:.3g}")
        for axes, title in (search_axes, "Figure 3: variance 1"), (variance_axes, "Figure 4: natural order"):
            axes.set(title=title, xlabel="features", ylabel=f"expected {criterion}")
            axes.legend()
    for variance in VARIANCES:
        distances, bounds = compute_scores(variance, "bhattacharyya"), compute_scores(variance, "bound")
        bound_axes.plot(distances, bounds, "o-", label=f"variance {variance:.3g}")
    bound_axes.set(title="Figure 5", xlabel="expected bhattacharyya", ylabel="error bound")
    bound_axes.legend()


def measure_tradeoff() -> pd.DataFrame:
    """Train on one colour of a checkerboard, and measure error and bands used by threshold on the other."""
    scene = rsfeature.open_scene(SCENE_DIRECTORY / "scene.tif").values
    labels = rsfeature.open_scene(SCENE_DIRECTORY / "labels.tif").fillna(0).values[0].astype(np.uint8)
    is_training = (np.indices(labels.shape) // 10).sum(axis=0) % 2 == 0
    is_test = ~is_training & (labels > 0)
    model = rsfeature.train(scene, labels * is_training, k=20, method="select", rule="sequential")

    def evaluate_threshold(threshold: float) -> dict[str, float]:
        return {
            "threshold": threshold,
            "mean bands": model.bands_used(scene, threshold=threshold)[is_test].mean(),
            "error": (model.classify(scene, threshold=threshold) != labels)[is_test].mean(),
        }

    return pd.DataFrame(dask.compute(*map(dask.delayed(evaluate_threshold), THRESHOLDS)))


def main(output_directory: Path) -> None:
    output_directory.mkdir(parents=True, exist_ok=True)
    table, tradeoff = compute_table_ii(), measure_tradeoff()
    table.to_csv(output_directory / "table_ii.csv")
    tradeoff.to_csv(output_directory / "sequential.csv", index=False)
    print(table.round(3).to_string(), tradeoff.round(3).to_string(index=False), sep="\n\n")

    figure = Figure(figsize=(10, 11), layout="constrained")
    plot_distances(figure)
    axes = tradeoff.plot("mean bands", "error", ax=figure.axes[-1], marker="o", legend=False)
    axes.set(title="Sequential recognition of Indian Pines", ylabel="error")
    figure.savefig(output_directory / "ordering.png", dpi=100)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) == 2 else sys.exit(__doc__))
