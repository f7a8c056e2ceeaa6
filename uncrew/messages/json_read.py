"""Reads message files in JSON: a record a line, or any other layout."""

import itertools
from collections.abc import Callable, Iterator, Sequence

import orjson

from uncrew.messages.columns import batch_of_json
from uncrew.messages.content import CHUNK_BYTES, Chunks, Spool, UnreadableError
from uncrew.messages.json_parse import loads, parse_records, text_of
from uncrew.messages.json_split import Piece, split_json
from uncrew.messages.message import Message, MessageBatch
from uncrew.messages.records import earlier_fault, fields_of, message_of, oversize
from uncrew.messages.rejects import Reason, Reject

# Names a line for a reject's detail. It is called only then, as it may have to count lines.
Place = Callable[[int], str]

# Below this many records, setting up columns costs more than it saves.
_FEW_RECORDS = 32
_RECORDS_AT_ONCE = 5000


def read_lines(chunks: Chunks, place: Place) -> Iterator[MessageBatch | Reject]:
    unfinished, number, stop = Spool(), 1, None
    try:
        for chunk in chunks:
            if not unfinished and chunk.isspace():
                number += chunk.count(b"\n")
                continue
            *lines, rest = chunk.split(b"\n")
            if lines:
                unfinished.add(lines[0])
                lines[0], fault = unfinished.take()
                if fault:
                    yield fault.reject(place(number), lines[0])
                    lines[0] = b""
                yield from _read_texts(lines, range(number, number + len(lines)), place)
                number += len(lines)
            unfinished.add(rest)
    except UnreadableError as error:
        stop = error
    last, fault = unfinished.take()
    fault = fault or _cut_in(last)
    if not fault:
        yield from _read_texts([last], [number], place)
    if cause := stop or fault:
        yield cause.reject(place(number), last if fault else b"")


def read_document(chunks: Chunks, place: Place) -> Iterator[MessageBatch | Reject]:
    pieces: list[Piece] = []
    size = 0
    for piece in split_json(chunks):
        if not piece.fault:
            pieces.append(piece)
            size += len(piece.text)
        if piece.fault or size >= CHUNK_BYTES:
            yield from _read_pieces(pieces, place)
            pieces, size = [], 0
        if piece.fault:
            yield piece.fault.reject(place(piece.line), piece.text)
    yield from _read_pieces(pieces, place)


def _read_pieces(pieces: list[Piece], place: Place) -> Iterator[MessageBatch | Reject]:
    return _read_texts([piece.text for piece in pieces], [piece.line for piece in pieces], place)


def _cut_in(last_line: bytes) -> UnreadableError | None:
    """A last line without its newline is fine, unless it stops inside a record."""
    if b"{" not in last_line[:16]:
        return None
    return next((piece.fault for piece in split_json(iter([last_line])) if piece.fault), None)


def _read_texts(
    texts: Sequence[bytes], numbers: Sequence[int], place: Place
) -> Iterator[MessageBatch | Reject]:
    for start in range(0, len(texts), _RECORDS_AT_ONCE):
        some = texts[start : start + _RECORDS_AT_ONCE]
        tidy = _read_tidy(some) if len(some) > _FEW_RECORDS else None
        batch, others = tidy or (None, range(len(some)))
        if batch:
            yield batch
        items = (
            item
            for index in others
            for item in _read_text(some[index].removesuffix(b"\r"), numbers[start + index], place)
        )
        while found := list(itertools.islice(items, _RECORDS_AT_ONCE)):
            if messages := [item for item in found if isinstance(item, Message)]:
                yield MessageBatch.of(messages)
            yield from (item for item in found if isinstance(item, Reject))


def _read_tidy(texts: Sequence[bytes]) -> tuple[MessageBatch, Sequence[int]] | None:
    """Returns the texts that parse as a batch, and the indices of those that are unreadable."""
    others = []

    def records() -> Iterator[object]:
        for index, text in enumerate(texts):
            try:
                if text:
                    yield orjson.loads(text)
            except orjson.JSONDecodeError:
                try:
                    yield from parse_records(text)
                except UnreadableError:
                    others.append(index)

    batch = batch_of_json(records())
    return (batch, others) if batch else None


def _read_text(text: bytes, number: int, place: Place) -> Iterator[Message | Reject]:
    if not text or text.isspace():
        return
    try:
        records = parse_records(text)
    except UnreadableError as fault:
        yield fault.reject(place(number), text)
        return
    for record in records:
        try:
            known = fields_of(record)
            message = message_of(known)
        except UnreadableError as fault:
            yield fault.reject(place(number), text if len(records) == 1 else text_of(record, text))
            continue
        if reason := earlier_fault(known):
            yield _second_look(Reject(message, reason, str(known.get("detail") or place(number))))
        elif cause := oversize(message):
            yield Reject(message, Reason.TOO_LARGE, f"{place(number)}: {cause}")
        else:
            yield message


def _second_look(reject: Reject) -> Message | Reject:
    """A record that was unreadable is tried again, and else stays the very reject that it was."""
    try:
        message = message_of(fields_of(loads(reject.message.data)))
    except UnreadableError:
        return reject
    return reject if oversize(message) else message
