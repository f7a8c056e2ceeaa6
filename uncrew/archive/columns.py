"""Chooses columns by name, such as `altitude` or `battery.percent`."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.compute as pc

from uncrew.errors import UsageError


def choose_columns(schema: pa.Schema, names: Sequence[str]) -> pa.Schema:
    """Returns a column for each name. A struct's member keeps its dotted name."""
    if isinstance(names, str) or not all(isinstance(name, str) for name in names):
        raise UsageError(f"columns must be a list; the columns are {', '.join(schema.names)}")
    return pa.schema((name, _type_of(name, schema)) for name in names)


def select(rows: pa.RecordBatch, columns: pa.Schema) -> pa.RecordBatch:
    paths = (name.split(".") for name in columns.names)
    arrays = [pc.struct_field(rows[top], below) if below else rows[top] for top, *below in paths]
    return pa.record_batch(arrays, schema=columns)


def _type_of(name: str, schema: pa.Schema) -> pa.DataType:
    kind, parent = pa.struct(schema), ""
    for part in name.split("."):
        if not pa.types.is_struct(kind):
            raise UsageError(f"no column {name!r}; {parent[:-1]} can only be read whole")
        if part not in kind.names:
            known = ", ".join(parent + member for member in kind.names)
            raise UsageError(f"no column {name!r}; the columns are {known}")
        kind, parent = kind.field(part).type, f"{parent}{part}."
    return kind
