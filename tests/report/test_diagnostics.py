import numpy as np
import pytest

import rsfeature
from rsfeature.report import diagnostics, figures
from tests.helpers import make_three_class_scene


@pytest.fixture(scope="module", params=["auto", "none"])
def model(request):
    """A model whose classes 3 and 4 have the same distribution."""
    scene, truth = make_three_class_scene(64, 64)
    labels = truth + np.uint8((truth == 3) & (np.arange(64) // 4 % 2 == 0)[:, None])
    return rsfeature.train(scene, labels, k=2, regularize=request.param)


def test_identical_classes_are_worst_pair_and_weak(model):
    (pair,) = diagnostics.find_worst_pairs(model, 1)
    assert (pair.first.id, pair.second.id) == (3, 4)
    assert pair.distance < 0.1
    weak_classes = diagnostics.find_weak_classes(model)
    assert weak_classes
    for weak_class in weak_classes:
        assert {weak_class.map_class.id, weak_class.confused_with.id} == {3, 4}
        assert "--merge 3+4=3,4" in weak_class.options


def test_spectra_figure_plots_class_means(model):
    figure = figures.spectra(model)
    np.testing.assert_allclose([line.get_ydata() for line in figure.axes[0].lines], model.statistics.means)
    assert [text.get_text() for text in figure.legends[0].texts] == ["1", "2", "3", "4"]


def test_regions_figure_has_each_mean_in_its_class_region():
    model = rsfeature.train(*make_three_class_scene(), k=2, regularize="none")
    (image,) = figures.regions(model).axes[0].images
    left, right, bottom, top = image.get_extent()
    means = model.statistics.means @ model.matrix.T + model.offset
    columns, rows = ((means - [left, bottom]) / [right - left, top - bottom] * 399).astype(int).T
    class_colors = figures.regions(model).axes[0].collections[0].get_facecolor()
    np.testing.assert_allclose(image.get_array()[rows, columns], 0.7 + 0.3 * class_colors, atol=0.01)
