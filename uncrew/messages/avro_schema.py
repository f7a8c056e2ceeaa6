"""What the schema in an Avro file's header means for its reader."""

import functools
from dataclasses import dataclass
from typing import Any

import fastavro
import orjson
from fastavro.schema import SchemaParseException, UnknownType

from uncrew.messages.avro_columns import FlatField, Kind
from uncrew.messages.columns import names_of
from uncrew.messages.content import UnreadableError
from uncrew.messages.records import field_named

_NANOS_PER_TICK = {"millis": 10**6, "micros": 10**3, "nanos": 1}
_KINDS = {"string": Kind.STRING, "bytes": Kind.BYTES, "long": Kind.LONG}
_TEXT_MAP = ("map", "string")
_MAX_DEPTH = 32


@dataclass(frozen=True, slots=True)
class RecordSchema:
    parsed: Any  # for fastavro, without logical types, so that it makes no datetime
    nanos_per_tick: int | None
    flat: tuple[FlatField, ...] | None  # set where the records can be read as columns


@functools.lru_cache(maxsize=64)
def record_schema(text: bytes) -> RecordSchema:
    try:
        declared = orjson.loads(text)
        schema = _plain(declared, ())
        parsed = fastavro.parse_schema(schema)
        fields = {field_named(field["name"]): field["type"] for field in declared.get("fields", ())}
    except (ValueError, TypeError, KeyError, AttributeError, SchemaParseException, UnknownType):
        raise UnreadableError("the Avro schema is damaged, or is not that of a record") from None
    if schema["type"] != "record" or not fields.keys() & {"data", "message"}:
        raise UnreadableError('not a message file: it is Avro whose records have no "data"')
    if (declared.get("namespace"), schema["name"]) == ("com.google.pubsub", "PubsubMessage"):
        raise UnreadableError(
            "the Cloud Storage subscription wrote no attributes, so nothing tells whose messages "
            "these are: turn on its --cloud-storage-write-metadata"
        )
    return RecordSchema(parsed, _nanos_per_tick(fields.get("publish_time")), _flat(schema))


def _plain(schema: Any, enclosing: tuple[str, ...]) -> Any:
    """Drops logical types, and refuses types in which a few bytes can stand for endless work."""
    if len(enclosing) > _MAX_DEPTH:
        raise UnreadableError("the Avro schema is nested too deeply")
    if isinstance(schema, list):
        return [_plain(branch, (*enclosing, "")) for branch in schema]
    if isinstance(schema, str):
        if schema.rpartition(".")[2] in enclosing:
            raise UnreadableError("the Avro schema contains itself")
        return schema
    inside = (*enclosing, schema.get("name", "").rpartition(".")[2])
    plain = {key: value for key, value in schema.items() if key != "logicalType"}
    for key in {"items", "values"} & plain.keys():
        plain[key] = _plain(plain[key], inside)
    if "fields" in plain:
        plain["fields"] = [
            {"name": field["name"], "type": _plain(field["type"], inside)}
            for field in plain["fields"]
        ]
    types = [field["type"] for field in plain.get("fields", [{"type": plain["type"]}])]
    is_empty_record = "fields" in plain and all(kind == "null" for kind in types)
    if is_empty_record or plain.get("items") == "null" or plain.get("size", 1) <= 0:
        raise UnreadableError("the Avro schema has a type that takes no bytes")
    is_primitive = not plain.keys() & {"fields", "items", "values", "symbols", "size"}
    return _plain(plain["type"], inside) if is_primitive else plain


def _nanos_per_tick(schema: Any) -> int | None:
    for branch in schema if isinstance(schema, list) else [schema]:
        if isinstance(branch, dict) and "timestamp-" in str(branch.get("logicalType")):
            return _NANOS_PER_TICK.get(str(branch["logicalType"]).rpartition("-")[2])
    return None


def _flat(schema: Any) -> tuple[FlatField, ...] | None:
    if not names_of([field["name"] for field in schema["fields"]]):
        return None
    flat = []
    for field in schema["fields"]:
        declared, null_branch = field["type"], None
        if isinstance(declared, list) and len(declared) == 2 and "null" in declared:
            null_branch = declared.index("null")
            declared = declared[1 - null_branch]
        if isinstance(declared, dict) and (declared["type"], declared.get("values")) == _TEXT_MAP:
            kind = Kind.MAP
        elif isinstance(declared, str) and declared in _KINDS:
            kind = _KINDS[declared]
        else:
            return None
        flat.append(FlatField(field_named(field["name"]), kind, null_branch))
    return tuple(flat)
