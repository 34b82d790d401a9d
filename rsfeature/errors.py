"""The exceptions that bad input raises.

A message spells options as the command does: bare, as in --bands, or in backticks with a value, as in
`--offset 0`. Python callers see the same message with keywords, such as offset=0.
"""

import re

FLAG_OPTIONS = "stack", "force", "context", "confidence", "cog", "overwrite", "probability_sample"
# Other text in backticks, such as another program's command line, is matched so that it stays as it is.
_OPTION_PATTERN = re.compile(r"`--?([a-z][a-z-]*) ([^`]+)`|`[^`]*`|(?<![\w/.'-])(?:--([a-z][a-z-]+)|-(k)\b)")
_USER_PATTERN = re.compile(
    r"(://|\b(?:https?|s3|gs|az):/(?!/))"  # `Path` collapses the two slashes
    r"(?:[^/\s?:@\[]*:(?!\d+(?:[/?\s]|$))[^\s@]*@)?"  # a password, unlike a port, may contain / and ?
    r"(?:[^/\s?]*@)?"
)
# GDAL's messages often quote only the last part of a URL.
_QUERY_PATTERN = re.compile(r"(:/[^\s?]*|\.\w+|/vsicurl)\?[^\s'\"]*[^\s'\",.:)]")


def redact_credentials(text: str) -> str:
    """Remove the user, password and query from every URL in `text`."""
    return _QUERY_PATTERN.sub(r"\1", _USER_PATTERN.sub(r"\1", text))


def format_flag(name: str) -> str:
    """Spell the keyword `name` as a command-line option."""
    return f"{'--' if len(name) > 1 else '-'}{name.replace('_', '-')}"


def format_option(name: str, value: object) -> str:
    """Spell the keyword `name` and its `value` for a message."""
    return format_flag(name) if name in FLAG_OPTIONS else f"`{format_flag(name)} {value!r}`"


def convert_options_to_keywords(message: str) -> str:
    """Replace the command-line options in `message` by Python keywords."""

    def replace_option(match: re.Match[str]) -> str:
        name, value = (match[1] or match[3] or match[4] or "").replace("-", "_"), match[2]
        if value:
            is_unquoted_string = re.fullmatch(r"(?!nan$|inf$)[a-z][a-z-]+", value)
            return f"{name}={value!r}" if is_unquoted_string else f"{name}={value}"
        return f"{name}=True" if name in FLAG_OPTIONS else f"`{name}`" if name else match[0]

    return _OPTION_PATTERN.sub(replace_option, message)


class RsfeatureError(ValueError):
    """Input that rsfeature cannot use. The message names the cause and the remedy.

    Parameters
    ----------
    *args : str
        The message, with options spelt as on the command line. `str` respells them as keywords.
        The credentials of URLs are removed.
    """

    def __init__(self, *args: str) -> None:
        super().__init__(*map(redact_credentials, args))

    @property
    def message(self) -> str:
        """The message with options spelt as on the command line. Use this to store or embed it."""
        return self.args[0]

    def __str__(self) -> str:
        return convert_options_to_keywords(self.message)


class UnexpectedKeywordError(RsfeatureError, TypeError):
    """A keyword that the called function does not take."""


class SceneError(RsfeatureError):
    """An error in the scene named `scene`, without which the rest of a batch can proceed."""

    def __init__(self, message: str, scene: str = "") -> None:
        super().__init__(message)
        self.scene = scene
