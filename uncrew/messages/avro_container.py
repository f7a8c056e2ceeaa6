"""Avro's container: a header, then compressed blocks of records, each followed by a marker.

fastavro's own reader cannot start in mid-file, step over damage or bound what it unpacks.
"""

import bz2
import io
import lzma
import zlib
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import fastavro
import pyarrow as pa

from uncrew.messages import limits
from uncrew.messages.content import Chunks, UnreadableError
from uncrew.messages.rejects import Reason

MAGIC = b"Obj\x01"
MARKER_BYTES = 16

_HEADER = fastavro.parse_schema(
    {
        "type": "record",
        "name": "Header",
        "fields": [
            {"name": "meta", "type": {"type": "map", "values": "bytes"}},
            {"name": "marker", "type": {"type": "fixed", "name": "Marker", "size": MARKER_BYTES}},
        ],
    }
)
_MAX_LONG_BYTES = 10
_SNAPPY_CHECKSUM_BYTES = 4


@dataclass(frozen=True, slots=True)
class Header:
    meta: Mapping[str, bytes]
    marker: bytes
    size: int

    @property
    def codec(self) -> str:
        return self.meta.get("avro.codec", b"null").decode(errors="replace")


@dataclass(frozen=True, slots=True)
class Block:
    """With a fault, `records` holds what could be saved, and `stored` what the reject keeps."""

    offset: int
    count: int
    records: bytes
    stored: bytes
    fault: UnreadableError | None = None

    @property
    def unpacked(self) -> int:
        """How many bytes were unpacked, even if they were then refused."""
        refused = self.fault and self.fault.reason is Reason.TOO_LARGE
        return limits.MAX_BLOCK_BYTES if refused else len(self.records)


def header_bytes(meta: Mapping[str, bytes], marker: bytes) -> bytes:
    file = io.BytesIO()
    fastavro.schemaless_writer(file, _HEADER, {"meta": meta, "marker": marker})
    return MAGIC + file.getvalue()


def block_bytes(count: int, records: bytes | memoryview, marker: bytes) -> bytes:
    # Deflate is the one codec that every Avro reader has. Level 1 is near the best on telemetry.
    packed = zlib.compress(records, 1, wbits=-zlib.MAX_WBITS)
    file = io.BytesIO()
    for number in (count, len(packed)):
        fastavro.schemaless_writer(file, "long", number)
    return file.getvalue() + packed + marker


def parse_header(head: bytes) -> Header:
    file = io.BytesIO(head)
    file.seek(len(MAGIC))
    try:
        fields = fastavro.schemaless_reader(file, _HEADER)
    except (EOFError, ValueError, OverflowError, IndexError):
        fields = None
    if not isinstance(fields, dict) or not head.startswith(MAGIC):
        raise UnreadableError("the Avro header is cut off or damaged", Reason.TRUNCATED_FILE)
    header = Header(fields["meta"], fields["marker"], file.tell())
    if header.codec not in _UNPACKERS:
        raise UnreadableError(f"the Avro codec {header.codec[:40]!r} is not supported")
    return header


def read_blocks(header: Header, chunks: Chunks, start: int, end: int | None) -> Iterator[Block]:
    """Yields the blocks whose preceding marker begins from `start` and before `end`.

    `chunks` begins at `start`. The header ends with the marker, so the first block has one too.
    """
    window = _Window(chunks, start)
    window.take(max(0, header.size - MARKER_BYTES - start))
    window.skip_past(header.marker)
    while (end is None or window.offset - MARKER_BYTES < end) and window.look(1):
        yield _read_block(header, window)
    if window.fault:
        yield Block(window.offset, 0, b"", b"", window.fault)


class _Window:
    """Looks ahead in a stream. A stream that fails ends, and leaves its fault here."""

    def __init__(self, chunks: Chunks, offset: int) -> None:
        self._chunks = chunks
        self._buffer = bytearray()
        self.offset = offset
        self.fault: UnreadableError | None = None

    def look(self, size: int, skip: int = 0) -> bytes:
        while len(self._buffer) < skip + size and self._fill():
            pass
        return bytes(self._buffer[skip : skip + size])

    def take(self, size: int) -> bytes:
        taken = self.look(size)
        del self._buffer[:size]
        self.offset += len(taken)
        return taken

    def skip_past(self, marker: bytes) -> bool:
        while (found := self._buffer.find(marker)) < 0:
            self.take(max(0, len(self._buffer) - len(marker)))
            if not self._fill():
                self.take(len(self._buffer))
                return False
        self.take(found + len(marker))
        return True

    def _fill(self) -> bool:
        try:
            chunk = next(self._chunks, None)
        except UnreadableError as fault:
            self.fault, chunk = fault, None
        self._buffer += chunk or b""
        return chunk is not None


def _read_block(header: Header, window: _Window) -> Block:
    offset, lead = window.offset, window.look(2 * _MAX_LONG_BYTES)
    count, at = _long(lead, 0)
    size, at = _long(lead, at)
    plausible = count >= 0 and 0 <= size <= limits.MAX_BLOCK_BYTES
    if plausible and window.look(MARKER_BYTES, skip=at + size) == header.marker:
        stored = window.take(at + size + MARKER_BYTES)[at:-MARKER_BYTES]
        try:
            return Block(offset, count, _unpack(header.codec, stored), stored)
        except UnreadableError as fault:
            kept = stored[: limits.EXCERPT_BYTES] if fault.reason is Reason.TOO_LARGE else stored
            return Block(offset, 0, b"", kept, fault)
    stored = window.look(at + size if plausible else limits.EXCERPT_BYTES)
    if window.skip_past(header.marker):
        skipped = window.offset - MARKER_BYTES - offset
        too_large = size > limits.MAX_BLOCK_BYTES and skipped == at + size
        return Block(offset, 0, b"", stored[:skipped], _too_large() if too_large else damaged())
    cut = window.fault or UnreadableError("the Avro file is cut off", Reason.TRUNCATED_FILE)
    window.fault = None
    try:
        records = _unpack(header.codec, stored[at:]) if plausible else b""
    except UnreadableError:
        records = b""
    return Block(offset, count if records else 0, records, stored, cut)


def _long(data: bytes, start: int) -> tuple[int, int]:
    """Returns the number at `start`, or -1 if there is none, and where it ends."""
    zigzag = 0
    for index, byte in enumerate(data[start : start + _MAX_LONG_BYTES]):
        zigzag |= (byte & 0x7F) << 7 * index
        if byte < 0x80:
            return (zigzag >> 1) ^ -(zigzag & 1), start + index + 1
    return -1, len(data)


def _unpack(codec: str, stored: bytes) -> bytes:
    try:
        records = _UNPACKERS[codec](stored, limits.MAX_BLOCK_BYTES + 1)
    except (zlib.error, lzma.LZMAError, OSError, pa.ArrowInvalid):
        raise damaged() from None
    if len(records) > limits.MAX_BLOCK_BYTES:
        raise _too_large()
    return records


def _unsnap(stored: bytes, limit: int) -> bytes:
    packed, checksum = stored[:-_SNAPPY_CHECKSUM_BYTES], stored[-_SNAPPY_CHECKSUM_BYTES:]
    signed, _ = _long(packed, 0)
    size = (signed << 1) ^ (signed >> 127)  # Snappy's length has no zigzag, so undo ours
    if size >= limit:
        raise _too_large()
    records: bytes = pa.decompress(packed, size, codec="snappy", asbytes=True)
    if zlib.crc32(records) != int.from_bytes(checksum):
        raise damaged()
    return records


def _unzstd(stored: bytes, limit: int) -> bytes:
    stream = pa.CompressedInputStream(pa.BufferReader(stored), "zstd")
    records = bytearray()
    while len(records) < limit and (piece := stream.read(limits.MIB)):
        records += piece
    return bytes(records)


_UNPACKERS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda stored, _: stored,
    "deflate": lambda stored, limit: zlib.decompressobj(-zlib.MAX_WBITS).decompress(stored, limit),
    "bzip2": lambda stored, limit: bz2.BZ2Decompressor().decompress(stored, limit),
    "xz": lambda stored, limit: lzma.LZMADecompressor(memlimit=2 * limit).decompress(stored, limit),
    "snappy": _unsnap,
    "zstandard": _unzstd,
}


def damaged() -> UnreadableError:
    return UnreadableError("the Avro block is damaged")


def _too_large() -> UnreadableError:
    cause = f"the Avro block holds more than {limits.in_mib(limits.MAX_BLOCK_BYTES)}"
    return UnreadableError(cause, Reason.TOO_LARGE)
