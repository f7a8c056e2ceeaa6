"""What a record of a message file means, whoever wrote it.

This is the definition, one record at a time. `columns.py` does the same for tidy records, faster.
"""

import binascii
import functools
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

import orjson

from uncrew.messages import limits
from uncrew.messages.content import UnreadableError
from uncrew.messages.message import Message
from uncrew.messages.rejects import Reason
from uncrew.times import parse_time, to_nanos

EARLIEST_MICROS = to_nanos(datetime.min.replace(tzinfo=UTC)) // 1000
LATEST_MICROS = to_nanos(datetime.max.replace(tzinfo=UTC)) // 1000

_FIELDS = (
    *("topic", "data", "attributes", "ordering_key", "message_id", "publish_time"),
    *("subscription_name", "message", "received_messages", "reason", "detail"),
)
_BY_SPELLING = {name.replace("_", ""): name for name in _FIELDS}
_FROM_URL_SAFE = bytes.maketrans(b"-_", b"+/")
_LARGEST_EXACT_FLOAT = 2**53


@functools.lru_cache(maxsize=1024)
def field_named(key: str) -> str | None:
    """Returns `message_id` for `messageId`, `MessageID` or `message-id`; None for a stranger."""
    return _BY_SPELLING.get(key.lower().translate({ord(mark): None for mark in "_- "}))


def fields_of(record: object) -> dict[str, Any]:
    """Returns the fields that we know, taken out of the envelope that a pull or push has."""
    if not isinstance(record, dict):
        raise UnreadableError("the record is not an object")
    known: dict[str, Any] = {}
    for key, value in record.items():
        if (name := field_named(key)) and known.get(name) is None:
            known[name] = value
    if "data" not in known and isinstance(inner := known.pop("message", None), dict):
        known |= {name: value for key, value in inner.items() if (name := field_named(key))}
        if "message_id" in known:
            known.setdefault("data", None)  # Pub/Sub's JSON leaves empty data out
    return known


def message_of(known: Mapping[str, Any], nanos_per_tick: int | None = None) -> Message:
    """`nanos_per_tick` is the unit of a numeric `publish_time`, where the file declares one."""
    if "data" not in known:
        raise UnreadableError('the record has no "data"')
    attributes = _attributes(known.get("attributes"))
    ordering_key = known.get("ordering_key")
    if "subscription_name" in known and "ordering_key" not in known:
        ordering_key = attributes.get("ordering_key")  # where a Cloud Storage subscription puts it
    return Message(
        _text(known.get("topic")),
        _data(known["data"]),
        attributes,
        _text(ordering_key),
        _text(known.get("message_id")),
        micros_of(known.get("publish_time"), nanos_per_tick),
    )


def oversize(message: Message) -> str | None:
    """Says why, if a message is larger than Pub/Sub would carry."""
    if len(message.data) <= limits.MAX_MESSAGE_BYTES:
        return None
    limit = limits.in_mib(limits.MAX_MESSAGE_BYTES)
    return f"the message has {len(message.data):,} bytes, more than {limit}"


def micros_of(time: object, nanos_per_tick: int | None = None) -> int | None:
    """Returns None for a time that makes no sense: it is not worth losing the message over."""
    if isinstance(time, str):
        try:
            micros = parse_time(time) // 1000
        except (ValueError, OverflowError):
            return None
    elif isinstance(time, int | float) and not isinstance(time, bool) and abs(time) < 2**64:
        scale = nanos_per_tick or _guess_nanos_per_tick(time)
        micros = time * scale // 1000 if isinstance(time, int) else round(time * scale / 1000)
    else:
        return None
    return micros if EARLIEST_MICROS <= micros <= LATEST_MICROS else None


def _guess_nanos_per_tick(time: float) -> int:
    """Seconds, milliseconds and so on are told apart by size, from 1973 to the year 5138."""
    return next((scale for scale in (10**9, 10**6, 10**3) if abs(time) * scale < 10**20), 1)


def _data(data: object) -> bytes:
    if data is None or isinstance(data, bytes):
        return data or b""
    if not isinstance(data, str):
        raise UnreadableError('"data" is not base64 text')
    digits = data.encode(errors="replace").translate(_FROM_URL_SAFE, b" \t\r\n").rstrip(b"=")
    try:
        return binascii.a2b_base64(digits + b"=" * (-len(digits) % 4), strict_mode=True)
    except binascii.Error:
        raise UnreadableError('"data" is not base64') from None


def _attributes(attributes: object) -> dict[str, str]:
    if not attributes or isinstance(attributes, int | float):
        return {}
    # Attributes name the flight, so to drop unreadable ones would misfile the event.
    try:
        if isinstance(attributes, str):
            attributes = orjson.loads(attributes) or {}
        pairs = attributes.items() if isinstance(attributes, dict) else _pairs(attributes)
    except (orjson.JSONDecodeError, TypeError, KeyError):
        raise UnreadableError('"attributes" is not an object') from None
    return {_text(key): _text(value) for key, value in pairs if value is not None}


def _pairs(entries: Any) -> list[tuple[object, object]]:
    """A map as BigQuery and Arrow export one."""
    return [
        (entry[0], entry[1])
        if isinstance(entry, list) and len(entry) == 2
        else (entry["key"], entry["value"])
        for entry in entries
    ]


def _text(value: object) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, float) and not math.isfinite(value):
        return ""
    if isinstance(value, float) and value.is_integer():
        if abs(value) > _LARGEST_EXACT_FLOAT:
            raise UnreadableError(f"the number {value} has lost digits: put it in quotes")
        return str(int(value))  # pandas turns a column of integers with a gap into floats
    try:
        return value.decode() if isinstance(value, bytes) else orjson.dumps(value).decode()
    except (UnicodeDecodeError, orjson.JSONEncodeError):
        raise UnreadableError("a field that should be text is not") from None


def earlier_fault(known: Mapping[str, Any]) -> Reason | None:
    """Returns its reason if this is the reject of a file's record, whose `data` is no payload."""
    reasons = (Reason.UNREADABLE_RECORD, Reason.TRUNCATED_FILE, Reason.TOO_LARGE)
    is_message = any(known.get(name) for name in ("topic", "attributes", "message_id"))
    return Reason(known["reason"]) if known.get("reason") in reasons and not is_message else None
