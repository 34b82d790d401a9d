"""The model file: versioned JSON, validated on reading."""

import hashlib
import os
import re
from typing import Any

import msgspec
import numpy as np

from rsfeature.bands import Band
from rsfeature.calendars import Calendar
from rsfeature.classification.context import Context
from rsfeature.classification.posterior import Calibration
from rsfeature.classification.rules import QuadraticRule
from rsfeature.errors import RsfeatureError
from rsfeature.legend import MapClass
from rsfeature.limits import MAX_MODEL_BYTES
from rsfeature.model.fitted import FittedModel
from rsfeature.model.validation import Candidate, Validation
from rsfeature.options import FitOptions, Location
from rsfeature.radiometry import Radiometry
from rsfeature.statistics.gaussians import ClassStatistics
from rsfeature.storage.atomic import (
    resolve_output_path,
    translate_write_errors,
    validate_output_suffix,
    write_file,
)
from rsfeature.storage.input_files import read_file

FORMAT = "rsfeature-model"
_SIGNATURE_PATTERN = re.compile(rb'\s*\{\s*"format"\s*:\s*"%b"' % FORMAT.encode())
# Version 1 migrates by omission: each key added since has a default that gives a model its version 1 meaning.
VERSION = 2
# The keys of each object in the file. They are also public attributes, so a field that is added to one of
# these classes changes neither the file nor the digest until it is listed here.
STORED_KEYS: dict[type, str] = {
    FittedModel: "options bands used classes statistics radiometry matrix offset rule bound full_bound "
    "history calibration context validation notes product_units has_declared_units calendar",
    FitOptions: "k method rule priors regularize subclasses",
    Calendar: "dates series is_regular fills_gaps",
    Band: "name wavelength sensor date auxiliary units",
    MapClass: "id name color pixels",
    ClassStatistics: "means covariances counts priors owners",
    Radiometry: "quantiles",
    QuadraticRule: "centres factors biases owners",
    Calibration: "sharpness tail",
    Context: "radius strength rounds calibration",
    Validation: "folds error confusion candidates context_error caveats",
    Candidate: "k bound error lda_bound lda_error pca_bound pca_error",
}
_OUTPUT_KEYS = (
    "options bands product_units has_declared_units calendar classes matrix offset rule context calibration"
)


class _ModelHeader(msgspec.Struct):
    format: str
    version: int


class _PackedArray(msgspec.Struct):
    """A 3-D array in binary. As decimal text, those of a hyperspectral model would take seconds to parse."""

    shape: tuple[int, ...]
    float64: bytes  # little-endian; base64 in JSON


def _encode_value(value: Any) -> Any:
    """Convert `value` to plain containers, with the keys that `STORED_KEYS` lists."""
    if isinstance(value, np.ndarray):
        return _PackedArray(value.shape, value.astype("<f8").tobytes()) if value.ndim == 3 else value.tolist()
    if isinstance(value, tuple):
        return [_encode_value(item) for item in value]
    for stored_type, keys in STORED_KEYS.items():
        if isinstance(value, stored_type):
            return {key: _encode_value(getattr(value, key)) for key in keys.split()}
    return value.item() if isinstance(value, np.generic) else value


def _decode_array(_target_type: type, value: Any) -> np.ndarray:
    """Convert nested lists or a packed array to an ndarray. This is msgspec's `dec_hook`."""
    if isinstance(value, dict):
        packed = msgspec.convert(value, _PackedArray)
        return np.frombuffer(packed.float64, "<f8").reshape(packed.shape).astype(float)
    array = np.array(value)
    if array.dtype.kind not in "if":
        raise ValueError(f"Expected a numeric array, got dtype {array.dtype}")
    return array


def encode_model(model: FittedModel) -> bytes:
    """Serialise `model`. Every floating-point value round-trips exactly."""
    return msgspec.json.encode({"format": FORMAT, "version": VERSION, **_encode_value(model)}) + b"\n"


def compute_model_digest(model: FittedModel) -> str:
    """Hash the parts of `model` that determine its outputs."""
    parts = tuple(getattr(model, key) for key in _OUTPUT_KEYS.split())
    return hashlib.sha256(msgspec.json.encode(_encode_value(parts))).hexdigest()


def write_model(model: FittedModel, location: Location) -> None:
    """Write `model` to `location`, replacing only a model file or an empty file."""
    path = resolve_output_path(location)
    validate_output_suffix(path, [".json"])
    if path.is_file():
        with translate_write_errors(path), path.open("rb") as file:
            start = file.read(4096)
        if start and not _SIGNATURE_PATTERN.match(start):
            raise RsfeatureError(f"{path} exists and is not a model. Choose another path.")
    write_file(location, encode_model(model))


def read_model[Model: FittedModel](location: Location, model_type: type[Model]) -> Model:
    """Read the model file at a path or URL as `model_type`, which is `FittedModel` or a subclass."""
    path, remedy = os.fspath(location), "Give a file that `rsfeature train` wrote."
    try:
        content = read_file(path, MAX_MODEL_BYTES)
    except OSError as error:
        raise RsfeatureError(f"Cannot read the model {path}: {error.strerror}. Check the path.") from None
    try:
        header = msgspec.json.decode(content, type=_ModelHeader)
        if header.format == FORMAT and 1 <= header.version <= VERSION:
            return msgspec.json.decode(content, type=model_type, dec_hook=_decode_array)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise RsfeatureError(f"{path} is corrupt or is not a model ({error}). {remedy}") from error
    if header.format == FORMAT and header.version > VERSION:
        raise RsfeatureError(f"{path} has format {header.version}, newer than {VERSION}. Upgrade rsfeature.")
    raise RsfeatureError(f"{path} is not a model. {remedy}")


def resolve_model(model: FittedModel | Location) -> FittedModel:
    """Return `model`, read from its file if it is a path."""
    return model if isinstance(model, FittedModel) else read_model(model, FittedModel)
