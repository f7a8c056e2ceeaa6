"""Byte ranges of a JSON Lines file. A range owns the lines that begin in it."""

import functools
from typing import BinaryIO

from uncrew.messages import limits
from uncrew.messages.content import Chunks, chunks_of
from uncrew.messages.finding import locate

_COUNTED_BYTES = 16 * limits.MIB


def whole_lines(file: BinaryIO, start: int, end: int) -> Chunks:
    offset = max(0, start - 1)  # the byte before tells whether a line begins right at `start`
    begun = start == 0
    for chunk in chunks_of(file, offset):
        first = 0 if begun else chunk.find(b"\n", 0, max(0, end - 1 - offset)) + 1
        begun = begun or first > 0
        if not begun and offset + len(chunk) >= end - 1:
            return
        if begun:
            last = chunk.find(b"\n", max(first, end - 1 - offset)) + 1
            yield chunk[first : last or None]
            if last:
                return
        offset += len(chunk)


def lines_before(location: str, file_size: int, start: int) -> int:
    """Counts the lines that earlier ranges own. Only a reject needs to know."""
    if start == 0:
        return 0
    stretches = range(0, start - 1, _COUNTED_BYTES)
    return 1 + sum(
        _newlines(location, file_size, first, min(_COUNTED_BYTES, start - 1 - first))
        for first in stretches
    )


@functools.lru_cache(maxsize=65_536)
def _newlines(location: str, file_size: int, start: int, size: int) -> int:
    """Remembered, or a file with a reject in each of n ranges would be read n/2 times over.

    `file_size` is here only to tell a file from one that has since taken its name.
    """
    store, name = locate(location)
    with store.open(name) as file:
        file.seek(start)
        return file.read(size).count(b"\n")
