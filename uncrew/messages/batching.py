"""Brings batches to the size that suits Beam: large enough to be cheap, far below its limit."""

import math
from collections.abc import Iterable, Iterator

from uncrew.messages import limits
from uncrew.messages.message import Message, MessageBatch
from uncrew.messages.rejects import Reject

BATCH_MESSAGES = 100_000
BATCH_BYTES = 16 * limits.MIB

_WRITTEN_AT_ONCE = 10_000


def rebatch(items: Iterable[MessageBatch | Reject]) -> Iterator[MessageBatch | Reject]:
    """Messages keep their order, and so do rejects, but a reject may overtake a message."""
    held: list[MessageBatch] = []
    rows = size = 0
    for item in items:
        if isinstance(item, Reject):
            yield item
            continue
        for piece in _pieces(item):
            piece_size = piece.columns.nbytes
            if held and (rows + len(piece) > BATCH_MESSAGES or size + piece_size > BATCH_BYTES):
                yield MessageBatch.concat(held)
                held, rows, size = [], 0, 0
            held.append(piece)
            rows, size = rows + len(piece), size + piece_size
    if held:
        yield MessageBatch.concat(held)


def in_batches(messages: Iterable[Message]) -> Iterator[list[Message]]:
    held: list[Message] = []
    size = 0
    for message in messages:
        held.append(message)
        size += len(message.data)
        if len(held) == _WRITTEN_AT_ONCE or size >= BATCH_BYTES:
            yield held
            held, size = [], 0
    if held:
        yield held


def _pieces(batch: MessageBatch) -> Iterator[MessageBatch]:
    if len(batch) == 1 or (len(batch) <= BATCH_MESSAGES and batch.columns.nbytes <= BATCH_BYTES):
        yield batch
        return
    half = math.ceil(len(batch) / 2)
    yield from _pieces(MessageBatch(batch.columns.slice(0, half)))
    yield from _pieces(MessageBatch(batch.columns.slice(half)))
