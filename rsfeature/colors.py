"""Default colours of classes, which follow the names of common land covers."""

import colorsys
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence

# Okabe and Ito's palette without its black, then colours from Paul Tol's schemes.
_ACCESSIBLE_COLORS = (
    *("#e69f00", "#56b4e9", "#009e73", "#f0e442", "#0072b2", "#d55e00", "#cc79a7", "#332288", "#882255"),
    *("#bbbbbb", "#225522", "#cceeff", "#999933", "#ffcccc", "#555555", "#aa4499", "#bbcc33", "#663333"),
)
# Words in English, French, Spanish, Portuguese and German, and their colours in order of preference. The
# first match applies, so that a "burned forest" is burned, and a "forested wetland" a wetland.
_THEMES = {
    r"shadows?|ombres?|sombras?|schatten": "#2b2b35 #55556a",
    r"clouds?|nuages?|nubes?|nuvens|nuvem|wolken?": "#e8e8e8 #b8b8c4",
    r"snow|ice|glaciers?|neige|nieve|neve|schnee": "#dff6ff #c3c8f0",
    r"burn\w*|fire|brul\w+|quemad\w+|queimad\w+": "#4a2c2a #7a3b52",
    r"clear ?cut\w*|cleared|clearing|deforest\w+|logg\w+|fallen|felled|desmat\w+": "#b0703c #e0a878 #7a4a20",
    r"\w*wetlands?|marsh\w*|swamps?|bogs?|peat\w*|mangroves?|flood\w*|marais|humedal": (
        "#3aa6a0 #1c6e70 #9adbd0"
    ),
    r"urban\w*|built\w*|build\w+|developed|artificial|impervious|settlements?|resident\w+|industr\w+|"
    r"commercial|city|town|village|houses?|roofs?|bati\w*|ville|ciudad|cidade|siedlung\w*": (
        "#c8372d #f08c82 #7d1814 #d9539b #8e5a9e"
    ),
    r"roads?|asphalt|concrete|pave\w+|railways?|routes?|strassen?": "#5c5c5c #9a9a9a #303030",
    r"water(s|body|bodies)?|lakes?|rivers?|sea|ocean|ponds?|reservoirs?|eaux?|aguas?|\w*wasser": (
        "#2b6fc9 #7dbcf0 #143a80 #35b8d9"
    ),
    r"orchards?|vineyards?|plantations?|vergers?|vignes?": "#a569a8 #6e3f85 #d5a6d0",
    r"shrub\w*|scrub\w*|bush\w*|heath\w*|savann?ah?s?|cerrado|landes?|matorral": "#9c9a45 #6b6a2a #cbc78a",
    r"forest\w*|rainforests?|wood(s|y|lands?)?|trees?|conifer\w*|deciduous|evergreen|broadlea\w+|pines?|"
    r"forets?|bosques?|florestas?|\w*wald": "#1d6b35 #4fa347 #0b3d26 #5f8f6b #2fbf7f",
    r"grass\w*|pastures?|meadows?|herbaceous|rangelands?|hay|prairies?|past(o|os|agem|izal)|wiesen?|"
    r"grunland": "#a8d66d #d7ecb0 #74b83a #c2d12e",
    r"crop\w*|agric\w+|arable|cultiv\w+|cultures?|farm\w*|fallow|wheat|corn|maize|soy\w*|rice|paddy|barley|"
    r"oats|cotton|rapeseed|sunflowers?|sugar ?cane|alfalfa|millet|acker\w*": (
        "#f0c93d #e08a1e #fbf0a0 #b38f1d #f7b78a #a85a18"
    ),
    r"bare\w*|barren|soils?|sand\w*|sediments?|deserts?|rocks?|stones?|beach\w*|sol|suelo|solo": (
        "#d2b48c #96795a #efe3cf #8f8a85"
    ),
    r"vegetation|vegetated|vegetacion|vegetacao": "#4c9a3f #a8d66d #1d6b35",
}
_NEGATION_PATTERN = re.compile(r"\b(non|not|no|nao|nicht|kein\w*) \w+")
_MIN_DISTANCE = 75  # between distinct colours, of a maximum of 765
_MAX_CANDIDATE_COUNT = 60  # of the colours that are compared for one class


def generate_default_colors(count: int) -> list[str]:
    """Return `count` distinct "#rrggbb" colours, starting with the colour-blind-safe ones."""
    colors = list(_ACCESSIBLE_COLORS[:count])
    for hue, lightness, saturation in itertools.islice(_generate_points(), count - len(colors)):
        colors.append(_format_hls_color(hue, 0.25 + 0.55 * lightness, 0.5 + 0.5 * saturation))
    return colors


def _generate_points() -> Iterator[tuple[float, float, float]]:
    """Yield points of the unit cube. Irrational increments keep consecutive ones far apart."""
    return ((step * 0.618034 % 1, step * 0.414214 % 1, step * 0.732051 % 1) for step in itertools.count())


def _format_hls_color(hue: float, lightness: float, saturation: float) -> str:
    return format_hex_color(round(255 * value) for value in colorsys.hls_to_rgb(hue, lightness, saturation))


def format_hex_color(channels: Iterable[int]) -> str:
    """Format red, green and blue `channels` in [0, 255] as "#rrggbb". Alpha is ignored."""
    return "#{:02x}{:02x}{:02x}".format(*channels)


def parse_color(text: str) -> str | None:
    """Convert "#rgb", "#rrggbb", "#rrggbbaa" or "r,g,b[,a]" to "#rrggbb", and other `text` to None."""
    if match := re.fullmatch(r"#?([0-9a-f]{6})(?:[0-9a-f]{2})?", text.lower()):
        return f"#{match[1]}"
    if re.fullmatch(r"#[0-9a-f]{3}", text.lower()):
        return format_hex_color(17 * int(digit, 16) for digit in text[1:])
    channels = [int(digits) for digits in re.findall(r"\d+", text)][:3]
    return format_hex_color(channels) if len(channels) == 3 and max(channels) < 256 else None


def assign_colors(names: Sequence[str], colors: Sequence[str | None]) -> list[str]:
    """Fill in the missing `colors` of the classes `names`, each distinct from all others."""
    assigned = {index: color for index, color in enumerate(colors) if color}
    themes = {i: theme for i, name in enumerate(names) if i not in assigned and (theme := _find_theme(name))}
    # Every theme gets its first colour before any gets its second.
    ranks = {
        index: sum(themes[other] == theme for other in themes if other < index)
        for index, theme in themes.items()
    }
    for index in sorted(themes, key=ranks.__getitem__):
        assigned[index] = _select_distinct_color(_generate_shades(themes[index]), set(assigned.values()))
    defaults = generate_default_colors(3 * len(names) + 10)
    if themes:  # beside colours that have a meaning, blue would be read as water
        defaults.sort(key=lambda color: _is_blue(color) or not _is_distinct(color, assigned.values()))
    unused = (color for color in defaults if color not in assigned.values())
    return [assigned.get(index) or next(unused) for index in range(len(names))]


def _find_theme(name: str) -> list[str] | None:
    """Return the colours of the first theme that has a word of `name`."""
    text = unicodedata.normalize("NFKD", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)).casefold()
    text = _NEGATION_PATTERN.sub("", re.sub(r"[^a-z]+", " ", re.sub(r"[\u0300-\u036f]", "", text)))
    return next(
        (colors.split() for words, colors in _THEMES.items() if re.search(rf"\b({words})\b", text)), None
    )


def _generate_shades(theme: list[str]) -> Iterator[str]:
    """Yield the colours of `theme`, and then endless variations of its first."""
    yield from theme
    base_hue = colorsys.rgb_to_hls(*(channel / 255 for channel in bytes.fromhex(theme[0][1:])))[0]
    for hue, lightness, saturation in _generate_points():
        yield _format_hls_color(
            base_hue + 0.14 * (hue - 0.5), 0.22 + 0.65 * lightness, 0.2 + 0.8 * saturation
        )


def _select_distinct_color(candidates: Iterator[str], used: set[str]) -> str:
    """Return the first of `candidates` that is distinct from all of `used`, or else the least similar."""
    unused = (color for color in candidates if color not in used)
    if len(used) > _MAX_CANDIDATE_COUNT:  # so many cannot be told apart, and the search would take seconds
        return next(unused)
    return max(
        itertools.islice(unused, _MAX_CANDIDATE_COUNT),
        key=lambda color: min([_MIN_DISTANCE, *(compute_distance(color, item) for item in used)]),
    )


def _is_distinct(color: str, others: Iterable[str]) -> bool:
    return all(compute_distance(color, other) >= _MIN_DISTANCE for other in others)


def _is_blue(color: str) -> bool:
    red, green, blue = bytes.fromhex(color[1:])
    return blue > green > red


def compute_distance(first: str, second: str) -> float:
    """Approximate the perceived difference of two "#rrggbb" colours by a weighted Euclidean distance."""
    pairs = zip(bytes.fromhex(first[1:]), bytes.fromhex(second[1:]), (2.5, 4, 2.5), strict=True)
    return math.sqrt(sum(weight * (left - right) ** 2 for left, right, weight in pairs))
