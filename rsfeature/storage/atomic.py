"""Write outputs atomically: to a hidden temporary file, which is then renamed, or uploaded to a bucket."""

import contextlib
import hashlib
import os
import re
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator
from pathlib import Path
from uuid import uuid4

from rsfeature.errors import RsfeatureError
from rsfeature.options import Location
from rsfeature.storage.input_files import map_concurrently, parse_url
from rsfeature.storage.object_url import ObjectUrl, OutputPath
from rsfeature.storage.urls import is_remote

_TEMPORARY_NAME_PATTERN = re.compile(r"\.(.+?)(\.aux\.xml)?\.[0-9a-f]{12}\.partial.*")
# A user who gives one of these suffixes expects that format. Others, as in results.v2, are part of a name.
_FORMAT_SUFFIX_PATTERN = re.compile(
    r"(?i)\.(g?tiff?|cog|vrt|zarr|nc4?|hdf5?|h5|jp2|img|bil|bip|bsq|hdr|envi|kea|asc|png|jpe?g|webp|mbtiles"
    r"|gpkg|shp|gdb|fgb|km[lz]|gml|(geo)?jsonl?|(geo)?parquet|pq|feather|arrow|[ct]sv|xlsx?|ods|sqlite|db"
    r"|np[yz]|mat|pkl|pickle|joblib|onnx|ya?ml|xml|html?|pdf|docx|md|svg|zip|tar|t?gz|bz2|xz|zst)"
)


def resolve_output_path(location: Location) -> OutputPath:
    """Return the output `location` as a path with ~ expanded, or as the URL of an object in a bucket."""
    if isinstance(url := parse_url(location), ObjectUrl):
        return url
    if is_remote(str(location)) or str(location).startswith("/vsi"):
        raise RsfeatureError(f"Cannot write to {location}. Give a path, or an s3://, gs:// or az:// URL.")
    if re.match("(?i)(s3|gs|az):/", str(location)):
        raise RsfeatureError("The output URL has one slash, as after `Path(url)`. Give a string with ://.")
    return Path(os.path.expanduser(location))  # noqa: PTH111 - Path.expanduser raises for an unknown ~name


def validate_output_suffix(path: OutputPath, suffixes: Collection[str], expected: str = "") -> None:
    """Raise if the suffix of `path` names another format than `suffixes`, which `expected` describes."""
    if _FORMAT_SUFFIX_PATTERN.fullmatch(path.suffix) and path.suffix.lower() not in suffixes:
        expected = expected or f"a {' or '.join(suffixes)} file"
        raise RsfeatureError(f"Cannot write {path.name} in the format {path.suffix}. Give {expected}.")


def append_suffix(path: OutputPath, suffix: str) -> OutputPath:
    return path.with_name(path.name + suffix)


def build_temporary_path(path: OutputPath) -> OutputPath:
    """Return a unique hidden sibling of `path`, with a name that `remove_temporary_files` matches."""
    return path.with_name(f".{path.name}.{uuid4().hex[:12]}.partial")


def _get_staging_base(path: OutputPath) -> Path:
    """Return the local path after which the temporary files of `path` are named."""
    if isinstance(path, Path):
        return path
    digest = hashlib.sha256(path.removesuffix(".aux.xml").encode()).hexdigest()  # shared with its sidecar
    return Path(tempfile.gettempdir(), f"rsfeature-{digest[:16]}")


@contextlib.contextmanager
def open_staging_path(path: OutputPath) -> Iterator[Path]:
    """Yield a local temporary path for the content of `path`, and remove its file on exit."""
    temporary_path = Path(build_temporary_path(_get_staging_base(path)))
    try:
        if isinstance(path, Path):
            yield temporary_path
        else:
            temporary_path.mkdir(0o700)  # other users share the temporary directory
            yield temporary_path / "content"
    finally:
        remove_tree(temporary_path)


@contextlib.contextmanager
def translate_write_errors(
    path: OutputPath, errors: tuple[type[Exception], ...] = (OSError,)
) -> Iterator[None]:
    """Re-raise `errors` as an `RsfeatureError` that names `path`."""
    try:
        yield
    except errors as error:
        cause = getattr(error, "strerror", None) or error.__cause__ or error
        directory = "" if isinstance(path, Path) else " in TMPDIR"
        message = f"Cannot write {path}: {cause}. Check permissions and free space{directory}."
        raise RsfeatureError(message) from error


@contextlib.contextmanager
def write_atomically(location: Location) -> Iterator[Path]:
    """Yield a local temporary path, whose file replaces `location` unless there is an exception."""
    path = resolve_output_path(location)
    validate_output_path(path, (), overwrite=True)
    with translate_write_errors(path), open_staging_path(path) as temporary_path:
        if isinstance(path, Path):
            path.parent.mkdir(parents=True, exist_ok=True)
        yield temporary_path
        if isinstance(path, ObjectUrl):
            path.upload_content(temporary_path)
        else:
            with temporary_path.open("rb+") as file:
                os.fsync(file.fileno())
            temporary_path.replace(path)


def write_file(path: Location, content: bytes) -> None:
    """Write `content` to `path` atomically."""
    with write_atomically(path) as temporary_path:
        temporary_path.write_bytes(content)


@contextlib.contextmanager
def create_output_directory(directory: OutputPath) -> Iterator[None]:
    """Create a local `directory` and its parents. On exit, remove the created ones that are empty."""
    created_directories = []
    if isinstance(directory, Path):
        created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
        with translate_write_errors(directory):
            directory.mkdir(parents=True, exist_ok=True)
    try:
        yield
    finally:
        with contextlib.suppress(OSError):
            for path in created_directories:
                path.rmdir()


def list_hidden_files(directory: OutputPath) -> list[OutputPath]:
    """List the entries of `directory` whose names start with a dot. A missing directory has none."""
    with contextlib.suppress(OSError):
        return [path for path in directory.iterdir() if path.name.startswith(".")]
    return []


def map_paths[Result](function: Callable[[OutputPath], Result], paths: Iterable[OutputPath]) -> list[Result]:
    """Return `function(path)` for all `paths`, concurrently if they are in a bucket."""
    paths = list(paths)
    return map_concurrently(function, paths, is_enabled=any(isinstance(path, ObjectUrl) for path in paths))


def filter_existing_paths(paths: Iterable[OutputPath]) -> list[OutputPath]:
    return list(filter(None, map_paths(lambda path: path if path.exists() else None, paths)))


def remove_files(paths: Iterable[OutputPath]) -> None:
    """Remove those of `paths` that exist. A versioned bucket would record the deletion of others too."""
    map_paths(lambda path: path.unlink(missing_ok=True), filter_existing_paths(paths))


def remove_tree(path: OutputPath) -> None:
    """Remove a temporary file, or a temporary directory of files. What a failure leaves, a rerun removes."""
    with contextlib.suppress(OSError, RsfeatureError):
        if isinstance(path, ObjectUrl):
            map_paths(lambda item: item.unlink(missing_ok=True), path.iterdir() or [path])
        elif path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink()


def remove_temporary_files(outputs: Iterable[OutputPath]) -> None:
    """Remove the temporary files that killed runs left for `outputs`. Other outputs' may be in use."""
    names_by_directory = defaultdict(set)
    for output in outputs:
        for path in output, _get_staging_base(output):
            names_by_directory[path.parent].add(path.name)
    for directory, output_names in names_by_directory.items():
        for path in list_hidden_files(directory):
            if (match := _TEMPORARY_NAME_PATTERN.fullmatch(path.name)) and match[1] in output_names:
                remove_tree(path)


def validate_outputs_are_not_inputs(outputs: Iterable[OutputPath], inputs: Iterable[Location]) -> None:
    """Raise `RsfeatureError` if one of `outputs` is the same file as one of `inputs`, even through a link."""
    outputs_by_id = {file_id: output for output in outputs if (file_id := _get_file_id(output))}
    for location in inputs if outputs_by_id else ():
        if output := outputs_by_id.get(_get_file_id(location) or ""):
            raise RsfeatureError(f"The output {output} is also an input. Choose another output.")


def _get_file_id(location: Location) -> str | tuple[int, int] | None:
    with contextlib.suppress(OSError, ValueError):
        if url := parse_url(location):
            return url
        status = os.stat(os.path.expanduser(location))  # noqa: PTH111, PTH116
        return status.st_dev, status.st_ino
    return None


def has_file_signature(path: OutputPath, *signatures: bytes) -> bool:
    """Return whether `path` is a regular file that starts with one of `signatures`."""
    with contextlib.suppress(OSError):
        if path.is_file():
            with path.open("rb") as file:
                return file.read(max(map(len, signatures))).startswith(signatures)
    return False


def validate_output_path(location: Location, inputs: Iterable[Location], overwrite: bool) -> None:
    """Raise `RsfeatureError` if `location` is an input, is no regular file, or exists without `overwrite`."""
    path = resolve_output_path(location)
    validate_outputs_are_not_inputs([path], inputs)
    is_special = path.exists() and not path.is_file() if isinstance(path, Path) else not path.key
    if is_special or str(location).endswith("/"):
        raise RsfeatureError(f"The output {location} is a directory or a device. Pass a file name.")
    if not overwrite and path.exists():
        raise RsfeatureError(f"{path} contains another result. Choose another output, or pass --overwrite.")


def prepare_output_path(
    location: Location, inputs: Iterable[Location], overwrite: bool, suffixes: Collection[str] = ()
) -> OutputPath:
    """Validate the output `location` before any work, remove its stale temporary files, and return it.

    `suffixes` are those of the format that will be written.
    """
    validate_output_path(location, inputs, overwrite=True)
    path = resolve_output_path(location)
    if suffixes:
        validate_output_suffix(path, suffixes)
    if isinstance(path, ObjectUrl):  # only a write shows that the bucket exists and is writable
        build_temporary_path(path).write_bytes(b"")
    remove_temporary_files([path])
    validate_output_path(path, (), overwrite)
    return path
