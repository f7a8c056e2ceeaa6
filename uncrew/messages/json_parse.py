"""Parses the text of a record, forgiving the slips that leave no doubt about what was meant."""

import json
import re
from contextlib import suppress
from typing import Any

import orjson

from uncrew.messages.content import UnreadableError
from uncrew.messages.json_split import split_json
from uncrew.messages.rejects import Reason

_INVISIBLE = b" \t\r\xef\xbb\xbf\x1a"
_STRING_OR_LAST_COMMA = re.compile(r'("(?:[^"\\]++|\\.)*+"?)|,(?=\s*+[}\]])')
_NOT_JSON = {"#": "a comment", "//": "a comment", "/*": "a comment", "```": "a Markdown fence"}


def parse_records(text: bytes) -> list[Any]:
    """Returns the records of a text: as a rule one, but a pull's reply or an array holds many."""
    try:
        values = [loads(text)]
    except UnreadableError as fault:
        values = _parse_pieces(text, fault)
    return [record for value in values for record in _records_in(value)]


def loads(text: bytes) -> Any:
    try:
        return orjson.loads(text)
    except orjson.JSONDecodeError as error:
        problem, column = error.msg, error.colno
    if "depth limit" in problem:
        raise UnreadableError("the record is nested more than 1,024 deep", Reason.TOO_LARGE)
    try:
        decoded = text.decode()
    except UnicodeDecodeError:
        raise UnreadableError("the text is not UTF-8") from None
    # NaN is what Python writes for a value that pandas found missing. orjson makes it null.
    if "NaN" in decoded or "trailing comma" in problem:
        with suppress(ValueError, orjson.JSONEncodeError, RecursionError):
            return orjson.loads(orjson.dumps(json.loads(_STRING_OR_LAST_COMMA.sub(r"\1", decoded))))
    for start, what in _NOT_JSON.items():
        if decoded.lstrip().startswith(start):
            raise UnreadableError(f"not JSON, but {what}")
    raise UnreadableError(f"not JSON: {problem} at column {column}")


def text_of(record: object, whole_text: bytes) -> bytes:
    """Returns one of a text's many records as a text of its own, where that can be done."""
    try:
        return bytes(memoryview(orjson.dumps(record)))  # a copy, without orjson's spare room
    except orjson.JSONEncodeError:  # it reads deeper nesting than it writes
        return whole_text


def _parse_pieces(text: bytes, fault: UnreadableError) -> list[Any]:
    """Mends a stray comma or byte-order mark, and lines that `cat` joined."""
    if not text.strip(_INVISIBLE):
        return []
    if fault.reason is Reason.TOO_LARGE or b"{" not in text:
        raise fault
    values = []
    for piece in split_json(iter([text])):
        if piece.fault or piece.text == text or not piece.text.startswith(b"{"):
            raise fault
        values.append(loads(piece.text))
    return values


def _records_in(value: Any) -> list[Any]:
    if isinstance(value, dict):
        many = value.get("receivedMessages", value.get("received_messages"))
    else:
        many = value
    if isinstance(many, list) and all(isinstance(item, dict) for item in many):
        return many
    return [value]
