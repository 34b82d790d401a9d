import colorsys
import itertools

import pytest

from rsfeature.colors import compute_distance, generate_default_colors, parse_color
from rsfeature.legend import Legend, LegendEntry
from rsfeature.limits import MAX_CLASSES


def test_default_colors_are_distinct_and_stable():
    colors = generate_default_colors(2 * MAX_CLASSES)
    assert len(set(colors)) == 2 * MAX_CLASSES
    assert all(parse_color(color) == color for color in colors)
    assert generate_default_colors(7) == colors[:7]


def test_default_colors_exclude_explicit_colors():
    first, second = generate_default_colors(2)
    classes = Legend([LegendEntry(2, None, first)]).describe_classes([1, 2])
    assert [map_class.color for map_class in classes] == [second, first]


def test_names_get_unused_ids_in_alphabetical_order():
    entries = [LegendEntry(None, "b"), LegendEntry(2, "z"), LegendEntry(None, "A"), LegendEntry(None, "Z")]
    assert list(map(Legend(entries).get_class_id, entries)) == [3, 2, 1, 2]


def list_colors(names):
    legend = Legend(LegendEntry(class_id, name) for class_id, name in enumerate(names))
    return [map_class.color for map_class in legend.describe_classes(range(len(names)))]


def compute_hue(color):
    return 360 * colorsys.rgb_to_hls(*(channel / 255 for channel in bytes.fromhex(color[1:])))[0]


@pytest.mark.parametrize(
    ("names", "min_hue", "max_hue"),
    [
        (["Forest", "Forêt", "EvergreenForest", "tree_cover", "Nadelwald"], 90, 160),
        (["water", "Open Water", "Água", "river"], 185, 230),
        (["Built-up", "developed, low intensity", "urban"], 0, 10),
        (["cropland", "Corn-notill", "Soy_Millet", "agriculture"], 20, 60),
    ],
)
def test_default_colors_follow_names(names, min_hue, max_hue):
    assert all(min_hue < compute_hue(color) < max_hue for color in list_colors(names))


@pytest.mark.parametrize("name", ["non-forest", "Not water", "watermelon", "research", "7"])
def test_name_without_theme_gets_accessible_color(name):
    assert list_colors([name]) == generate_default_colors(1)


def test_classes_of_one_theme_are_distinct_and_others_are_not_blue():
    names = [
        "a",
        "b",
        "c",
        "water",
        "grass",
        *(f"{word} {i}" for word in ("forest", "corn") for i in range(8)),
    ]
    colors = list_colors(names)
    assert min(itertools.starmap(compute_distance, itertools.combinations(colors, 2))) > 60
    assert not any(185 < compute_hue(color) < 230 for color in colors[:3])
    assert len(set(list_colors([f"forest {index}" for index in range(MAX_CLASSES)]))) == MAX_CLASSES
