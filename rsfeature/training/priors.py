"""Parse the class priors."""

from collections.abc import Sequence

import numpy as np

from rsfeature.errors import RsfeatureError, format_option
from rsfeature.legend import MapClass


def parse_priors(priors: str, classes: Sequence[MapClass]) -> np.ndarray:
    """Parse "equal", "training" or "ID=P,..." into priors that sum to 1. A class name may replace an id."""
    match priors.strip().lower():
        case "equal":
            weights = np.ones(len(classes))
        case "training":
            weights = np.array([map_class.pixels for map_class in classes], float)
        case _:
            weights = _parse_weight_list(priors, classes)
    return weights / weights.sum()


def _parse_weight_list(priors: str, classes: Sequence[MapClass]) -> np.ndarray:
    class_ids = [map_class.id for map_class in classes]

    def build_error(cause: str) -> RsfeatureError:
        example = ",".join(f"{class_id}=1" for class_id in class_ids)
        remedy = f"Give equal, training, or a weight for each class, as in {example}"
        return RsfeatureError(f"{format_option('priors', priors)} {cause}. {remedy}.")

    ids_by_key = {map_class.name: map_class.id for map_class in classes} | {str(i): i for i in class_ids}
    weights: dict[int, float] = {}
    for entry in filter(str.strip, priors.replace(";", ",").split(",")):
        try:
            key, text = map(str.strip, entry.rsplit("=", 1))
            weight = float(text)
        except ValueError:
            raise build_error("cannot be parsed") from None
        if key not in ids_by_key:
            raise build_error(f"names class {key}, which has no labelled pixel")
        if ids_by_key[key] in weights or not 0 < weight < np.inf:
            raise build_error(f"must give class {key} exactly one finite prior above 0")
        weights[ids_by_key[key]] = weight
    if missing_ids := [str(class_id) for class_id in class_ids if class_id not in weights]:
        raise build_error(f"omits class {', '.join(missing_ids)}")
    return np.array([weights[class_id] for class_id in class_ids])
