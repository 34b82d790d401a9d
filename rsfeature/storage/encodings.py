"""Decode text in the encoding that the user states. An encoding is never detected."""

from collections.abc import Iterator
from contextlib import contextmanager

from rsfeature.errors import RsfeatureError, format_option


class TextEncodingError(RsfeatureError):
    """A file whose text is invalid in the expected encoding."""


@contextmanager
def translate_decode_errors(name: object, encoding: str | None) -> Iterator[None]:
    """Re-raise a `UnicodeError` as an error that names the file `name`. An `encoding` of None is UTF-8."""
    try:
        yield
    except UnicodeError:
        raise TextEncodingError(
            f"{name} is not {encoding or 'UTF-8'} text. Save it as UTF-8 ('CSV UTF-8' in Excel) or, for "
            f"labels, name its encoding, such as {format_option('encoding', 'cp1252')}."
        ) from None


def redecode_text(text: str, encoding: str | None) -> str:
    """Decode as `encoding` the bytes that were read into `text` as Latin-1."""
    return text.encode("latin-1").decode(encoding or "utf-8")
