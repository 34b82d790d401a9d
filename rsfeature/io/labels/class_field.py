"""Detection of the class field of a feature table, and of the id, name and colour fields that match it."""

import re
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from rsfeature import legend
from rsfeature.colors import parse_color
from rsfeature.errors import RsfeatureError, format_option
from rsfeature.io.labels.feature_table import FeatureTable
from rsfeature.limits import MAX_CLASS_ID

CLASS_FIELD_PATTERN = re.compile(
    r"(.*[ _.-])?"
    r"(class(es|e)?|klasse|clase|labels?|land[ _]?(cover|use)|lulc|lc|category|crop([ _]?type)?|target)"
    r"[ _.-]?(id|name|code|value|no|num|number)?|m?c_(id|name)|(ec_)?hcat\d?(_(n|c|name|code))?"
)
_COLOR_FIELD_PATTERN = re.compile(r"(.*[ _])?(colou?r|rgba?|hex)|fill")
# Feature identifiers, colours and survey metadata.
NON_CLASS_FIELD_PATTERN = re.compile(
    r"(ogc_f|f|o|g|u|uu)?id|(system:)?index|feature|(object|global|gml|feature|poly(gon)?|field|plot)_?id"
    rf"|{_COLOR_FIELD_PATTERN.pattern}|scene|description|notes?|comments?|remarks?|observer|surveyor"
    r"|.*date|year|month|split|subset|fold|.*area|.*leng(th)?"
)
SPLIT_NAME_PATTERN = re.compile(r"train(ing)?|val(id(ation)?)?|test(ing)?", re.IGNORECASE)
LAYER_NAME_FIELD = "layer"  # the value of --class-field that selects the layer or file name as the class


def assign_classes(tables: Sequence[FeatureTable], class_field: str | None) -> list[FeatureTable]:
    """Return the non-empty `tables` with their legend entries set. Detect `class_field` if it is None."""
    tables = [_assign_table_classes(table, class_field, len(tables) > 1) for table in tables]
    _validate_consistent_detection(tables)
    entries = [entry for table in tables for entry in table.entries if entry.id is not None]
    pairs = {(entry.id, legend.build_name_key(entry.name)) for entry in entries if entry.name}
    if len(pairs) == len(dict(pairs)) == len({name for _, name in pairs}):
        return tables
    return [_resolve_legend_conflict(table, is_explicit=bool(class_field)) for table in tables]


def _validate_consistent_detection(tables: Sequence[FeatureTable]) -> None:
    """Raise if a table takes its class from its layer name, but has the class field of another table."""
    class_fields = {table.class_fields[0] for table in tables}
    for table in tables:
        if table.class_fields[0] not in table.fields and (shared := class_fields & set(table.fields)):
            options = (format_option("class_field", name) for name in (LAYER_NAME_FIELD, min(shared)))
            raise RsfeatureError(
                f"Classes may be the layer names or the field '{min(shared)}'. Pass {' or '.join(options)}."
            )


def _resolve_legend_conflict(table: FeatureTable, is_explicit: bool) -> FeatureTable:
    """Keep either the ids or the names, whichever define the class, if tables pair them differently."""
    field, *other_fields = table.class_fields
    is_text = field not in table.fields or pd.to_numeric(table.fields[field], errors="coerce").isna().all()
    alternatives = [name for name in other_fields if CLASS_FIELD_PATTERN.fullmatch(name)]
    if is_explicit and alternatives and not is_text:
        raise RsfeatureError(
            f"The label files assign different names to the ids in the field '{field}'. "
            f"Make them consistent, or pass {format_option('class_field', alternatives[0])}."
        )
    entries = (
        entry._replace(id=None) if (is_text or alternatives) and entry.name else entry._replace(name=None)
        for entry in table.entries
    )
    return replace(table, entries=tuple(entries))


def _assign_table_classes(table: FeatureTable, class_field: str | None, has_siblings: bool) -> FeatureTable:
    """Set the legend entries of `table`. `has_siblings` is true if there are other tables."""
    columns = {
        name: values
        for name, cells in table.fields.items()
        if (values := _parse_class_values(cells)) is not None and values.notna().any()
    }
    columns = columns if class_field else _drop_unnamed_zeros(columns)
    field = class_field.strip().lower() if class_field else _detect_class_field(table, columns, has_siblings)
    if field == LAYER_NAME_FIELD and field not in table.fields:
        columns = {field: _parse_class_values(pd.Series(table.layer_name, table.fields.index))}
    if field not in columns:
        if field in table.fields and _parse_class_values(table.fields[field]) is not None:
            raise RsfeatureError(
                f"The field '{field}' of {table.name} is empty. Fill in the class of each feature and save "
                "the file, or choose another field with --class-field."
            )
        problem = "has no integers or names in" if field in table.fields else "has no field"
        raise _build_class_field_error(table, f"{table.name} {problem} '{field}'")
    keys = _build_class_keys(columns[field])
    if table.is_csv and not CLASS_FIELD_PATTERN.fullmatch(field) and field in set(keys):
        raise RsfeatureError(f"{table.name} seems to have no header. Add a line that names the columns.")
    legend.validate_class_count(columns[field].nunique(), f"The field '{field}' of {table.name}")

    legend_fields = _find_legend_fields(columns, field)
    # Codes that are too long for ids, such as the ten digits of EuroCrops, are only names.
    has_long_codes = legend_fields[0] is not None and columns[legend_fields[0]].max() > MAX_CLASS_ID
    entry_indices, entries = pd.factorize(keys, sort=True)[0], []
    for entry_index in range(entry_indices.max() + 1):
        class_id, class_name, color = (
            np.nan if name is None else columns[name][entry_indices == entry_index].dropna().min()
            for name in legend_fields
        )
        if has_id := not (np.isnan(class_id) or has_long_codes):
            legend.validate_class_ids(class_id, class_id, table.name)
        if not isinstance(class_name, str):
            class_name = f"{class_id:.0f}" if has_long_codes else None
        color = parse_color(color) if isinstance(color, str) else None
        entries.append(legend.LegendEntry(int(class_id) if has_id else None, class_name, color))
    class_fields = tuple(dict.fromkeys(name for name in (field, *legend_fields) if name is not None))
    return replace(table, entries=tuple(entries), entry_indices=entry_indices, class_fields=class_fields)


def _drop_unnamed_zeros(columns: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Empty the class id 0 if a field of class names is empty in exactly those features."""
    fields = {name: columns[name] for name in filter(CLASS_FIELD_PATTERN.fullmatch, columns)}
    gaps = [values.isna() for values in fields.values() if values.dtype.kind != "f"]
    return columns | {
        name: values.mask(values.eq(0))
        for name, values in fields.items()
        if any(is_empty.equals(values.fillna(0).eq(0)) for is_empty in gaps)
    }


def _find_legend_fields(columns: dict[str, pd.Series], field: str) -> list[str | None]:
    """Return the id, name and colour fields, or None, of the classes that `field` defines."""
    named = _drop_unnamed_zeros(columns)
    names = [name for name in columns if name != field and _is_same_partition(named[name], named[field])]
    # With one class, or one class per feature, partitions match by chance, so require a matching field name.
    if columns[field].nunique() in (1, len(columns[field])):
        names = [name for name in names if CLASS_FIELD_PATTERN.fullmatch(name) or name in ("id", "name")]
    names = [name for name in names if name == "id" or not NON_CLASS_FIELD_PATTERN.fullmatch(name)]
    names = [field, *sorted(names, key=lambda name: not CLASS_FIELD_PATTERN.fullmatch(name))]
    numeric_fields = [name for name in names if columns[name].dtype.kind == "f"]
    id_fields = (name for name in numeric_fields if name == field or re.search("id$|code|class|value", name))
    name_fields = (name for name in names if name not in numeric_fields)
    color_fields = filter(_COLOR_FIELD_PATTERN.fullmatch, columns)
    return [next(id_fields, None), next(name_fields, None), next(color_fields, None)]


def _parse_class_values(cells: pd.Series) -> pd.Series | None:
    """Convert `cells` to integer-valued floats or normalised text, null where empty; None for fractions."""
    cells = cells.reset_index(drop=True)  # the index of a data frame need not be unique
    if cells.dtype.kind not in "biuf":
        codes, unique_cells = pd.factorize(cells.astype(object).where(cells.notna(), "").astype(str))
        names = pd.Series([legend.normalize_name(cell) or None for cell in unique_cells], dtype=object)
        numeric = pd.to_numeric(names, errors="coerce")
        if numeric.count() < names.count() or (numeric % 1).any():  # codes such as "1.1" are names
            return pd.Series(names.to_numpy()[codes], cells.index, dtype=object)
        cells = pd.Series(numeric.to_numpy()[codes], cells.index)
    return None if (cells.astype(float) % 1).any() else cells.astype(float)


def _build_class_keys(values: pd.Series) -> pd.Series:
    """Map all spellings of one class name to one key. Numeric `values` are returned unchanged."""
    if values.dtype.kind == "f":
        return values
    return values.map({name: legend.build_name_key(name) for name in values.dropna().unique()})


def _is_same_partition(values: pd.Series, reference: pd.Series) -> bool:
    """Return whether `values` partitions the features into the same classes as `reference`."""
    if values.nunique() > 4 * reference.nunique():
        return False
    keys = pd.DataFrame({"left": _build_class_keys(values), "right": _build_class_keys(reference)})
    pairs = keys.dropna().drop_duplicates()
    return len(pairs) == pairs["left"].nunique() == pairs["right"].nunique() == keys["right"].nunique()


def _detect_class_field(table: FeatureTable, columns: dict[str, pd.Series], has_siblings: bool) -> str:
    """Select the class field among `columns` by name or else by repeated values. Raise if it is ambiguous."""
    candidates = [name for name in columns if CLASS_FIELD_PATTERN.fullmatch(name)]
    if not candidates:
        if not has_siblings and (unusable := list(filter(CLASS_FIELD_PATTERN.fullmatch, table.fields))):
            return unusable[0]  # the caller reports why it is unusable
        eligible = [name for name in columns if not NON_CLASS_FIELD_PATTERN.fullmatch(name)]
        eligible = [name for name in eligible if name not in table.non_class_fields]
        if table.is_csv:  # numeric columns may be bands or coordinates
            eligible = [name for name in eligible if columns[name].dtype.kind != "f"]
        repeating = [name for name in eligible if 1 < columns[name].nunique() < columns[name].count()]
        # A layer name such as "train" or "test" is a data split, not a class, if any field is eligible.
        is_split = eligible and SPLIT_NAME_PATTERN.fullmatch(table.layer_name)
        if has_siblings and not repeating and not is_split:
            return LAYER_NAME_FIELD
        candidates = repeating or [name for name in eligible if columns[name].nunique() > 1] or eligible
        if not candidates and "id" in columns and columns["id"].nunique() < columns["id"].count():
            candidates = ["id"]
    candidates.sort(key=lambda name: (-columns[name].count(), columns[name].dtype.kind != "f"))
    if candidates and all(_is_same_partition(columns[name], columns[candidates[0]]) for name in candidates):
        return candidates[0]
    raise _build_class_field_error(table, f"{table.name} has no unambiguous class field")


def _build_class_field_error(table: FeatureTable, problem: str) -> RsfeatureError:
    """Build an error that states `problem` and lists up to 12 fields of `table` with example values."""
    if not (names := list(table.fields)):
        return RsfeatureError(f"{table.name} has no fields. Add a class field, or give one layer per class.")
    descriptions = []
    for name in names if len(names) <= 12 else names[:6] + names[-6:]:
        examples = table.fields[name].dropna().astype(str).unique()[:3]
        descriptions.append(f"{name} ({', '.join(legend.normalize_name(value)[:24] for value in examples)})")
    return RsfeatureError(f"{problem}. Choose one with --class-field: {'; '.join(descriptions)}.")
