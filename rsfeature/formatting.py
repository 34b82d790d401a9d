"""Format lists and tables for messages and terminals."""

from collections.abc import Sequence


def format_names(names: Sequence[str], max_count: int = 10, separator: str = ", ") -> str:
    """Join `names` for a message, truncated after `max_count`."""
    omitted_count = len(names) - max_count
    return separator.join(names[:max_count]) + (f" and {omitted_count} more" if omitted_count > 0 else "")


def format_table(rows: list[tuple[str, ...]]) -> str:
    """Format `rows` as a plain-text table. A column is right-aligned if its last cell is numeric."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    alignments = [">" if cell.rstrip("%")[-1:].isdigit() else "<" for row in rows[-1:] for cell in row]
    specs = [f"{alignment}{width}" for alignment, width in zip(alignments, widths, strict=True)]
    return "\n".join("  ".join(map(format, row, specs, strict=True)).rstrip() for row in rows)


def format_grouped_names(names_by_heading: dict[str, list[str]]) -> list[str]:
    """Return one note per heading that has any names."""
    return [f"{heading}: {', '.join(names)}." for heading, names in names_by_heading.items() if names]
