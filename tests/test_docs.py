"""The manual's examples run, its links resolve, and the Python reference matches the code."""

import dataclasses
import functools
import inspect
import re
import shlex
from annotationlib import Format
from pathlib import Path

import pytest
from click.shell_completion import ShellComplete

import rsfeature
import rsfeature.sklearn
from rsfeature.cli import command
from rsfeature.report import figures

ROOT = Path(__file__).parents[1]
PAGES = sorted(page.relative_to(ROOT) for pattern in ("*.md", "docs/*.md") for page in ROOT.glob(pattern))
PUBLIC_OBJECTS = [
    *(getattr(module, name) for module in (rsfeature, figures) for name in module.__all__),
    rsfeature.sklearn.BhattacharyyaProjection,
    rsfeature.sklearn.GaussianClassifier,
]


def read_code_blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def read_commands(page):
    lines = "".join(read_code_blocks(page, r"\w*")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("rsfeature ")]


def list_anchors(path):
    headings = re.findall(r"^#+ (.+)", path.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def read_reference_sections():
    sections = (ROOT / "docs/reference.md").read_text().split("\n## ")[1:]
    return dict(section.split("\n", 1) for section in sections)


def list_row_names(section):
    """Return the names in backticks in the first column of the tables of `section`."""
    return re.findall(r"`(\w+)`", "".join(re.findall(r"^\|[^|]*", section, re.MULTILINE)))


def list_members(cls):
    """Return the public methods and properties that rsfeature defines for `cls`, by name."""
    bases = [base for base in cls.__mro__ if base.__module__.startswith("rsfeature")]
    return {
        name: member
        for base in bases
        for name, member in vars(base).items()
        if not name.startswith("_")
        and (inspect.isfunction(member) or isinstance(member, property | functools.cached_property))
    }


def format_signature(function):
    """Return the call as the reference spells it, with `**options` unexpanded, and its parameter names."""
    signature = inspect.signature(inspect.unwrap(function), annotation_format=Format.STRING)
    parameters = [
        parameter.replace(annotation=parameter.empty)
        for parameter in signature.parameters.values()
        if parameter.name != "self"
    ]
    text = f"`{function.__name__}{inspect.Signature(parameters)}`".replace("'", '"')
    return text, {parameter.name for parameter in parameters} - {"options"}


@pytest.mark.parametrize("page", ["README.md", "docs/tutorial.md", "docs/python.md"])
def test_examples_run(cli, samples, tmp_path, monkeypatch, page):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "sample_scenes").symlink_to(samples)
    for arguments in read_commands(page):
        cli(*arguments)
    exec("\n".join(read_code_blocks(page, "python")), {})
    assert list(tmp_path.glob("*/*_classes.tif"))


@pytest.mark.parametrize("page", PAGES, ids=str)
def test_commands_parse_and_links_resolve(page):
    for name, *arguments in read_commands(page):
        assert command.get_command(None, name).make_context(name, arguments)
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", (ROOT / page).read_text()):
        path = ROOT / page.parent / (target or page.name)
        assert path.exists(), target
        assert not anchor or anchor in list_anchors(path), f"{target}#{anchor}"


@pytest.mark.parametrize("public_object", PUBLIC_OBJECTS, ids=lambda value: value.__name__)
def test_reference_describes_every_public_name_and_parameter(public_object):
    sections, functions = read_reference_sections(), [public_object]
    if inspect.isclass(public_object):
        members = list_members(public_object)
        functions = [member for member in members.values() if inspect.isfunction(member)]
        attributes = {name for name, member in members.items() if member not in functions}
        if dataclasses.is_dataclass(public_object):
            attributes |= {field.name for field in dataclasses.fields(public_object)}
        section = sections.get(public_object.__name__) or sections[public_object.__module__]
        assert attributes <= set(list_row_names(section))
        # Users construct only these classes; the others are results.
        if public_object is rsfeature.ClassStatistics or public_object.__module__ == "rsfeature.sklearn":
            functions.append(public_object)
    for signature, parameter_names in map(format_signature, functions):
        section = next((section for section in sections.values() if signature in section), None)
        assert section, signature
        assert parameter_names <= set(list_row_names(section)), signature


def test_reference_lists_every_option_with_its_default_and_functions():
    functions = filter(inspect.isfunction, [*PUBLIC_OBJECTS, *list_members(rsfeature.Model).values()])
    expected = {
        (name, repr(parameter.default).replace("'", '"'), function.__qualname__)
        for function in functions
        if "**options" in format_signature(function)[0] and function is not figures.maps
        for name, parameter in inspect.signature(function).parameters.items()
        if parameter.kind is parameter.KEYWORD_ONLY
    }
    row_pattern = r"^\| `(\w+)` \| .+ \| `(.+)` \| .+ \| (.+) \|$"
    rows = re.findall(row_pattern, read_reference_sections()["Options"], re.MULTILINE)
    documented = {
        (name, default, function.strip("`")) for name, default, cell in rows for function in cell.split(", ")
    }
    assert rows
    assert documented == expected


def test_shell_completion_offers_commands_and_options():
    completion = ShellComplete(command, {}, "rsfeature", "_RSFEATURE_COMPLETE")
    assert [item.value for item in completion.get_completions([], "cl")] == ["classify"]
    assert [item.value for item in completion.get_completions(["run"], "--cont")] == ["--context"]
