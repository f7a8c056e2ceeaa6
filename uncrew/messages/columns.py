"""Turns many tidy records into a batch at once.

Each function returns None when a record needs the care of `records.py`, and otherwise gives
exactly what that would.
"""

import binascii
import itertools
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from uncrew.messages import limits
from uncrew.messages.message import MESSAGE_SCHEMA, MessageBatch
from uncrew.messages.records import EARLIEST_MICROS, LATEST_MICROS, field_named, micros_of

_ATTRIBUTES = MESSAGE_SCHEMA.field("attributes").type
_JSON_TYPES = {
    **dict.fromkeys(("topic", "ordering_key", "message_id", "publish_time"), pa.string()),
    "data": pa.binary(),
    "attributes": _ATTRIBUTES,
}
# So few dicts stay in the processor's cache, and never wake the garbage collector.
_ALIVE_AT_ONCE = 128
_NOT_PLAIN = {"message", "received_messages", "reason"}


def names_of(keys: Sequence[str]) -> dict[str, str] | None:
    """Maps each field of a plain message to the one key that spells it."""
    known = [(name, key) for key in keys if (name := field_named(key))]
    names = dict(known)
    plain = len(names) == len(known) and "data" in names and not _NOT_PLAIN & names.keys()
    return names if plain else None


def batch_of_json(records: Iterator[Any]) -> MessageBatch | None:
    values: dict[str, list[Any]] = {name: [] for name in _JSON_TYPES}
    while some := list(itertools.islice(records, _ALIVE_AT_ONCE)):
        names = names_of([*set().union(*some)]) if set(map(type, some)) == {dict} else None
        if not names or "subscription_name" in names:
            return None
        for name, column in values.items():
            if (key := names.get(name)) is None:
                column += [None] * len(some)
            elif name == "attributes":
                column += [record.get(key) or None for record in some]
            else:
                column += map(dict.get, some, itertools.repeat(key))
    if not values["data"] or not set(map(type, values["attributes"])) <= {dict, NoneType}:
        return None
    try:
        values["data"] = [binascii.a2b_base64(text, strict_mode=True) for text in values["data"]]
        columns = {name: pa.array(values[name], kind) for name, kind in _JSON_TYPES.items()}
    except (TypeError, ValueError):  # Arrow's and binascii's errors derive from these
        return None
    return batch_of_columns(columns)


def batch_of_columns(
    columns: Mapping[str, pa.Array], nanos_per_tick: int | None = None
) -> MessageBatch | None:
    """Takes columns named as `field_named` names them, any of which but `data` may be missing."""
    data = columns["data"]
    rows = len(data)
    attributes = columns.get("attributes", pa.nulls(rows, _ATTRIBUTES))
    if data.type != pa.binary() or attributes.type != _ATTRIBUTES or attributes.items.null_count:
        return None
    if (pc.max(pc.binary_length(data)).as_py() or 0) > limits.MAX_MESSAGE_BYTES:
        return None
    absent = pa.nulls(rows, pa.string())
    topic, key, id_ = (columns.get(n, absent) for n in ("topic", "ordering_key", "message_id"))
    if {topic.type, key.type, id_.type} != {pa.string()}:
        return None
    if "subscription_name" in columns and "ordering_key" not in columns:
        key = pc.map_lookup(attributes, "ordering_key", "last")
    return MessageBatch.from_columns(
        topic.fill_null(""),
        data.fill_null(b""),
        pa.MapArray.from_arrays(attributes.offsets, attributes.keys, attributes.items),
        key.fill_null(""),
        id_.fill_null(""),
        _micros(columns.get("publish_time", absent), nanos_per_tick),
    )


def _micros(times: pa.Array, nanos_per_tick: int | None) -> pa.Array:
    micros = None
    if times.type == pa.int64() and nanos_per_tick == 1000:
        micros = times
    elif times.type == pa.string():
        with suppress(pa.ArrowInvalid):
            micros = times.cast(pa.timestamp("us", "UTC")).cast(pa.int64())
    if micros is not None:
        extremes = pc.min_max(micros).as_py().values()
        if all(EARLIEST_MICROS <= (extreme or 0) <= LATEST_MICROS for extreme in extremes):
            return micros
    return pa.array([micros_of(time, nanos_per_tick) for time in times.to_pylist()], pa.int64())
