"""Build click commands whose options come from the groups in `rsfeature.keywords`."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, Literal, Union, get_args, get_origin

import click

from rsfeature.cli.logs import log_to_stderr
from rsfeature.errors import RsfeatureError, format_flag
from rsfeature.keywords import Keyword, list_keywords
from rsfeature.options import DEFAULTS, Location, Settings
from rsfeature.storage.urls import redact_credentials

type Paths = tuple[str, ...]

PATH = click.Path(readable=False)

scenes_argument = click.argument("locations", metavar="SCENE...", nargs=-1, type=PATH)
maps_argument = click.argument("maps", metavar="MAP...", nargs=-1, required=True, type=PATH)
model_argument = click.argument("model", type=PATH)
labels_option = click.option(
    "-l", "--labels", multiple=True, type=PATH, help="A raster, vector, CSV, directory or glob. Repeatable."
)
dry_run_option = click.option("--dry-run", is_flag=True, help="Only list the scenes, bands and outputs.")
add_output_option = functools.partial(click.option, "-o", "--output", required=True, type=PATH)


def define_command(name: str, group: type | None = None, **aliases: str) -> Callable[..., click.Command]:
    """Make a command with the options of `group`, --json and --quiet. `aliases` are short option names.

    The function receives the options as `settings`, and --json as `as_json`.
    """

    def decorate_function(function: Callable[..., None]) -> click.Command:
        @functools.wraps(function)
        def call_function(quiet: bool, **arguments: Any) -> None:
            options = {key: arguments.pop(key) for key in DEFAULTS if key in arguments}
            with log_to_stderr(quiet):
                try:
                    arguments |= {"settings": Settings.from_keywords(**options)} if group else {}
                    function(**arguments)
                except RsfeatureError as error:
                    raise click.ClickException(redact_credentials(error.message)) from error

        command = click.command(name)(call_function)
        command.params += [
            *(_build_option(keyword, aliases) for keyword in (list_keywords(group) if group else ())),
            click.Option(["--json", "as_json"], is_flag=True, help="Print the result as one JSON object."),
            click.Option(["-q", "--quiet"], is_flag=True, help="Print no progress or notes."),
        ]
        return command

    return decorate_function


def _build_option(keyword: Keyword, aliases: dict[str, str]) -> click.Option:
    """Build the option of `keyword`. It is repeatable if its type includes both T and Sequence[T]."""
    name, annotation, default, description = keyword
    flags = [format_flag(name), *aliases.get(name, "").split()]
    if annotation is bool:
        return click.Option(flags, is_flag=True, help=description.text)
    members = get_args(annotation) if get_origin(annotation) is Union else (annotation,)
    choices = [choice for member in members if get_origin(member) is Literal for choice in get_args(member)]
    value_type: Any = click.INT if int in members else click.FLOAT if float in members else None
    if choices:
        value_type = _NumberOrChoice(value_type, *choices) if value_type else click.Choice(choices, False)
    is_repeatable = any(
        get_origin(member) is Sequence and get_args(member)[0] in members for member in members
    )
    return click.Option(
        flags,
        type=value_type or (PATH if Location in members else click.STRING),
        default=default,
        multiple=is_repeatable,
        callback=(lambda _context, _option, values: values or default) if is_repeatable else None,
        show_default=bool(default),
        metavar=description.metavar,
        help=description.text,
    )


class _NumberOrChoice(click.ParamType):
    def __init__(self, number_type: click.ParamType, *choices: str) -> None:
        self.number_type, self.choices, self.name = number_type, choices, "|".join(["N", *choices])

    def get_metavar(self, param: click.Parameter, ctx: click.Context) -> str:
        return self.name

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        choice = str(value).lower()
        return choice if choice in self.choices else self.number_type.convert(value, param, ctx)


def require_labels(labels: Paths, settings: Settings) -> None:
    if not labels and not settings.scene.scenes:
        raise click.UsageError("Give --labels, or a --scenes list that has a labels column.")


def require_scenes(locations: Paths, settings: Settings) -> None:
    if not locations and not settings.scene.scenes:
        raise click.UsageError("Give SCENE or --scenes.")
