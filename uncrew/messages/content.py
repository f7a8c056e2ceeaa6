"""A file's content as a stream of chunks, so that memory does not grow with the file."""

import codecs
import itertools
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from uncrew.messages import limits
from uncrew.messages.message import Message
from uncrew.messages.rejects import Reason, Reject

Chunks = Iterator[bytes]

CHUNK_BYTES = limits.MIB
_GZIP_MAGIC = b"\x1f\x8b"
_GZIP_WINDOW = zlib.MAX_WBITS | 16
_INFLATE_STEP_BYTES = 16_384


class UnreadableError(Exception):
    """A record, or the rest of a file, cannot be read. Readers turn this into a reject."""

    def __init__(self, cause: str, reason: Reason = Reason.UNREADABLE_RECORD) -> None:
        super().__init__(cause)
        self.reason = reason

    def reject(self, place: str, record: bytes = b"") -> Reject:
        return Reject(Message("", record), self.reason, f"{place}: {self}")


class Spool:
    """Collects one record from many chunks. Past the limit it keeps only the beginning."""

    def __init__(self) -> None:
        self._content = bytearray()
        self._too_large = False

    def __bool__(self) -> bool:
        return bool(self._content)

    def add(self, piece: bytes) -> None:
        if self._too_large:
            return
        self._content += piece
        if len(self._content) > limits.MAX_RECORD_BYTES:
            del self._content[limits.EXCERPT_BYTES :]
            self._too_large = True

    def take(self) -> tuple[bytes, UnreadableError | None]:
        """Empties the spool. Returns the record, and its fault if it was too large."""
        content, fault = bytes(self._content), None
        if self._too_large:
            cause = f"the record is longer than {limits.in_mib(limits.MAX_RECORD_BYTES)}"
            fault = UnreadableError(cause, Reason.TOO_LARGE)
        self._content, self._too_large = bytearray(), False
        return content, fault


def chunks_of(file: BinaryIO, start: int = 0) -> Chunks:
    file.seek(start)
    return iter(lambda: file.read(CHUNK_BYTES), b"")


def peek(chunks: Chunks) -> tuple[bytes, Chunks]:
    """Returns about a chunk of the beginning, and the whole stream as it was."""
    head = b""
    try:
        while len(head) < CHUNK_BYTES and (chunk := next(chunks, None)) is not None:
            head += chunk
    except UnreadableError as fault:
        chunks = _failing(fault)
    return head, itertools.chain([head], chunks)


def is_gzip(head: bytes) -> bool:
    return head.startswith(_GZIP_MAGIC)


def gunzip(chunks: Chunks) -> Chunks:
    """Yields all that a gzip file holds, member after member, before it tells of any damage."""
    packed = unpacked = 0
    content = bytearray()
    try:
        for consumed, piece in _inflate(chunks):
            packed, unpacked = packed + consumed, unpacked + len(piece)
            content += piece
            if len(content) >= CHUNK_BYTES:
                yield bytes(content)
                content.clear()
                check_expansion(packed, unpacked)
    except UnreadableError:
        yield bytes(content)
        raise
    yield bytes(content)


def check_expansion(packed: int, unpacked: int) -> None:
    if unpacked > max(limits.EXPANSION_ALLOWANCE_BYTES, packed * limits.MAX_EXPANSION):
        raise UnreadableError(
            f"the file unpacks to more than {limits.MAX_EXPANSION} times its size, so the rest "
            "was not read; if it is genuine, give it unpacked",
            Reason.TOO_LARGE,
        )


def wide_encoding(head: bytes) -> str | None:
    """Returns the codec of text in UTF-16 or UTF-32, with or without a byte-order mark."""
    encoding = json.detect_encoding(head)
    return None if encoding.startswith("utf-8") or not any(head[:4]) else encoding


def to_utf8(chunks: Chunks, encoding: str) -> Chunks:
    # What cannot be decoded becomes \xNN, which no JSON parser accepts: only its record is lost.
    return (text.encode() for text in codecs.iterdecode(chunks, encoding, "backslashreplace"))


def _inflate(chunks: Chunks) -> Iterator[tuple[int, bytes]]:
    member = zlib.decompressobj(_GZIP_WINDOW)
    for chunk in chunks:
        for start in range(0, len(chunk), _INFLATE_STEP_BYTES):
            step = chunk[start : start + _INFLATE_STEP_BYTES]
            yield len(step), b""
            more = True
            while more:
                if member.eof:
                    if not (step := step.lstrip(b"\0")):  # gzip allows padding
                        break
                    member = zlib.decompressobj(_GZIP_WINDOW)
                before = member.copy()
                try:
                    piece = member.decompress(step, CHUNK_BYTES)
                except zlib.error as error:
                    # A call that meets damage gives nothing, so go up to it again byte by byte.
                    with suppress(zlib.error):
                        for at in range(len(step)):
                            yield 0, before.decompress(step[at : at + 1])
                    cause = f"the gzip data is damaged ({str(error).rpartition(': ')[2]})"
                    raise UnreadableError(cause, Reason.TRUNCATED_FILE) from None
                yield 0, piece
                step = member.unused_data if member.eof else member.unconsumed_tail
                more = bool(step) or len(piece) == CHUNK_BYTES
    if not member.eof:
        raise UnreadableError("the gzip file is cut off", Reason.TRUNCATED_FILE)


def _failing(fault: UnreadableError) -> Chunks:
    yield b""
    raise fault
