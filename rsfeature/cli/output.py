"""Print results on standard output, as text or as JSON."""

from collections import Counter
from typing import Any

import click
lazy import msgspec

from rsfeature.formatting import format_names
lazy from rsfeature.prediction.scene_result import SceneResult


def print_result(as_json: bool, payload: dict[str, Any], text: str) -> None:
    if as_json:
        # msgspec writes NaN as null, where the standard library would write invalid JSON.
        click.echo(msgspec.json.encode(payload, enc_hook=_convert_to_builtin))
    elif text:
        click.echo(text)


def _convert_to_builtin(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def print_plans(as_json: bool, plans: list[dict[str, Any]]) -> None:
    """Print the result of --dry-run, and raise if a scene would fail."""
    lines = []
    for plan in plans:
        lines.append(plan["scene"])
        for key, value in plan.items():
            if value and key != "scene":
                lines.append(f"  {key}: {value if isinstance(value, str) else format_names(value, 12)}")
    print_result(as_json, {"scenes": plans}, "\n".join(lines))
    if failed := [plan["scene"] for plan in plans if "error" in plan]:
        names = format_names(failed)
        raise click.ClickException(f"{len(failed)} of {len(plans)} scenes would fail: {names}.")


def print_scene_results(
    as_json: bool, results: list[SceneResult], payload: dict[str, Any] | None = None, text: str = ""
) -> None:
    """Print the status of each scene after `payload` or `text`, and raise if a scene failed."""
    paths = format_names([str(path) for result in results for path in result.outputs.values()], 12, "\n")
    status_counts = Counter(result.status for result in results)
    statuses = ", ".join(f"{count} {status}" for status, count in sorted(status_counts.items())) or "none"
    payload = (payload or {}) | {"scenes": [result.to_dict() for result in results]}
    print_result(as_json, payload, f"{text}Scenes: {statuses}\n{paths}".rstrip())
    if failed := [result.scene.name for result in results if result.status == "failed"]:
        summary = f"{len(failed)} of {len(results)} scenes failed: {format_names(failed)}."
        raise click.ClickException(f"{summary} Fix them, and run the same command again.")
