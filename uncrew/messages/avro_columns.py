"""Avro's binary encoding to and from Arrow columns, several times faster than a dict a record.

Only flat records are handled here. For any other, and for any damage, fastavro takes over.
"""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from uncrew.messages.message import MessageBatch

Integers = NDArray[np.int64]

_NULL = -1
_MAX_LONG_BYTES = 10
# By the first byte of a length of one or two: those bytes, and the part of the length it holds.
_STRIDE = [1 + (byte >> 7) + ((byte & 0x7F) >> 1) for byte in range(256)]


class Kind(Enum):
    STRING = auto()
    BYTES = auto()
    LONG = auto()
    MAP = auto()


class FlatField(NamedTuple):
    name: str | None  # None for a field that is only stepped over
    kind: Kind
    null_branch: int | None  # where it is in a union with null, which of the two is null


# A field's null tag, kind and map entries, or None for the common case of plain text or bytes.
_Step = tuple[int | None, Kind, list[int]] | None


class _NotFlatError(Exception):
    pass


def encode_records(batch: MessageBatch) -> tuple[memoryview, Integers]:
    """Returns the records of `schemas.avro.MESSAGE_RECORD` end to end, and their bounds."""
    if not batch:
        return memoryview(b""), np.zeros(1, np.int64)
    topic, data, attributes, key, id_, micros = batch.columns.columns
    entries = _join(*_sized(attributes.keys), *_sized(attributes.items))
    offsets = attributes.offsets.to_numpy().astype(np.int64)
    counts = np.diff(offsets)
    time = _join(b"\x02", _encode_longs(micros.fill_null(0).to_numpy()))
    records = _join(
        *_sized(topic),
        *_sized(data),
        _encode_longs(counts),
        pc.binary_join(pa.LargeListArray.from_arrays(offsets, entries), _binary(b"")),
        pc.if_else(pa.array(counts > 0), _binary(b"\x00"), _binary(b"")),
        *_sized(key),
        *_sized(id_),
        pc.if_else(micros.is_valid(), time, _binary(b"\x00")),
    )
    _, offsets_buffer, content = records.buffers()
    bounds = np.frombuffer(offsets_buffer, np.int64, len(batch) + 1)
    return memoryview(content)[: bounds[-1]], bounds


def decode_records(
    fields: Sequence[FlatField], blocks: Sequence[tuple[int, bytes]]
) -> dict[str, pa.Array] | None:
    """Returns the named columns of blocks, each a count and its records, or None if in doubt."""
    content = b"".join(records for _, records in blocks)
    marks: list[int] = []
    entries: dict[int, list[int]] = {index: [] for index in range(len(fields))}
    steps = [_step(field, entries[index]) for index, field in enumerate(fields)]
    try:
        at = 0
        for count, records in blocks:
            end = at + len(records)
            if count * len(steps) > len(records):  # every value takes at least a byte
                return None
            if (at := _walk(content, at, count, steps, marks)) != end:
                return None
        table = np.fromiter(marks, np.int64, len(marks)).reshape(-1, len(fields))
        columns = [_column(content, f.kind, table[:, i], entries[i]) for i, f in enumerate(fields)]
    except (IndexError, _NotFlatError, pa.ArrowInvalid):
        return None
    return {field.name: column for field, column in zip(fields, columns, strict=True) if field.name}


def _step(field: FlatField, entries: list[int]) -> _Step:
    if field.null_branch is not None:
        return 2 * field.null_branch, field.kind, entries
    return None if field.kind in (Kind.STRING, Kind.BYTES) else (None, field.kind, entries)


def _walk(content: bytes, at: int, count: int, steps: list[_Step], marks: list[int]) -> int:
    """Marks where each value begins, or for a map how many strings it has. Returns the end.

    This is the one loop that runs per value. All else is left to NumPy, checks included.
    """
    long, map_ = Kind.LONG, Kind.MAP
    for step in steps * count:
        if step:
            null_tag, kind, entries = step
            if null_tag is not None:
                tag = content[at]
                at += 1
                if tag == null_tag:
                    marks.append(_NULL)
                    continue
                if tag != 2 - null_tag:
                    raise _NotFlatError
            if kind is long:
                marks.append(at)
                while content[at] > 0x7F:
                    at += 1
                at += 1
                continue
            if kind is map_:
                strings = 0
                while run := content[at]:  # zigzag doubles the count, and an entry is two strings
                    if run & 0x81:
                        raise _NotFlatError
                    at += 1
                    strings += run
                    for _ in range(run):
                        entries.append(at)
                        at = _end_of_bytes(content, at)
                at += 1
                marks.append(strings)
                continue
        marks.append(at)
        if (size := content[at]) < 0x80:
            at += _STRIDE[size]
        elif (high := content[at + 1]) < 0x80:
            at += _STRIDE[size] + 64 * high
        else:
            at = _end_of_bytes(content, at)
    return at


def _end_of_bytes(content: bytes, at: int) -> int:
    size = shift = 0
    while (byte := content[at]) > 0x7F:
        size |= (byte & 0x7F) << shift
        shift += 7
        at += 1
        if shift > 28:
            raise _NotFlatError
    return at + 1 + ((size | byte << shift) >> 1)


def _column(content: bytes, kind: Kind, marks: Integers, entries: list[int]) -> pa.Array:
    present = marks != _NULL
    if kind is Kind.MAP:
        strings = _slices(content, np.array(entries, np.int64)).cast(pa.string())
        offsets = np.concatenate([[0], np.cumsum(marks * present // 2)]).astype(np.int32)
        keys = np.arange(0, len(strings), 2)
        return pa.MapArray.from_arrays(offsets, strings.take(keys), strings.take(keys + 1))
    if kind is Kind.LONG:
        values = pa.array(_decode_longs(content, marks[present])[0])
    else:
        values = _slices(content, marks[present])
        values = values.cast(pa.string()) if kind is Kind.STRING else values  # checks the UTF-8
    return values if present.all() else values.take(pa.array(present.cumsum() - 1, mask=~present))


def _slices(content: bytes, marks: Integers) -> pa.Array:
    """Copies out the length-prefixed values that begin at `marks`."""
    sizes, starts = _decode_longs(content, marks)
    if (sizes < 0).any():
        raise _NotFlatError
    # Seen as an array in which values and the gaps between them alternate, every other is ours.
    offsets = np.append(np.column_stack([starts, starts + sizes]), len(content)).astype(np.int32)
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(content)]
    alternating = pa.Array.from_buffers(pa.binary(), len(offsets) - 1, buffers)
    return alternating.take(np.arange(0, len(offsets) - 1, 2))


def _decode_longs(content: bytes, marks: Integers) -> tuple[Integers, Integers]:
    """Returns the numbers that begin at `marks`, and where each ends."""
    octets = np.frombuffer(content, np.uint8)
    zigzag, ends = np.zeros(len(marks), np.uint64), marks.copy()
    going = np.ones(len(marks), np.bool_)
    for index in range(_MAX_LONG_BYTES):
        byte = octets.take(ends, mode="clip") * going
        zigzag |= (byte & 0x7F).astype(np.uint64) << np.uint64(7 * index)
        ends += going
        if not (going := byte > 0x7F).any():
            return (zigzag >> 1).astype(np.int64) ^ -(zigzag & 1).astype(np.int64), ends
    raise _NotFlatError


def _encode_longs(numbers: Integers) -> pa.Array:
    zigzag = ((numbers << 1) ^ (numbers >> 63)).astype(np.uint64)
    width = max(1, -(-int(zigzag.max(initial=0)).bit_length() // 7))
    rests = zigzag[:, np.newaxis] >> np.arange(0, 7 * width, 7, dtype=np.uint64)
    octets = (rests & 0x7F).astype(np.uint8) | (rests > 0x7F).astype(np.uint8) << 7
    used = rests != 0
    used[:, 0] = True
    offsets = np.concatenate([[0], used.sum(axis=1).cumsum()])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(octets[used])]
    return pa.Array.from_buffers(pa.large_binary(), len(numbers), buffers)


def _sized(values: pa.Array) -> tuple[pa.Array, pa.Array]:
    sizes = pc.binary_length(values).to_numpy().astype(np.int64)
    return _encode_longs(sizes), values.cast(pa.large_binary())


def _join(*parts: pa.Array | bytes) -> pa.Array:
    columns = (_binary(part) if isinstance(part, bytes) else part for part in parts)
    return pc.binary_join_element_wise(*columns, _binary(b""))


def _binary(value: bytes) -> pa.Scalar:
    return pa.scalar(value, pa.large_binary())
