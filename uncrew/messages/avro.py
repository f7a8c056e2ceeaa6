"""Message files in Avro.

fastavro's own file reader cannot start in mid-file, step over damage or limit what it unpacks, so
we cut the file at its sync markers and give fastavro the pieces.
"""

import bz2
import hashlib
import io
import itertools
import lzma
import zlib
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO, NamedTuple

import fastavro
import orjson
import pyarrow as pa
from fastavro.read import HEADER_SCHEMA
from isal import isal_zlib
from more_itertools import constrained_batches

from uncrew.errors import UncrewError
from uncrew.messages import content, limits
from uncrew.messages.avro_codec import decode_columns, encode_blocks
from uncrew.messages.avro_schema import reading_schema
from uncrew.messages.message import MessageBatch
from uncrew.messages.records import Row, batches_of, fields_of, row_of
from uncrew.messages.rejects import BadInputError, Reason, Reject
from uncrew.schemas.avro import MESSAGE_RECORD

# Avro notices neither a flipped bit nor a missing last block. This header entry does.
_CHECKSUM = "uncrew.crc32"
_MAGIC = b"Obj\x01"
_HEADER = fastavro.parse_schema(HEADER_SCHEMA)
_DECODING_ERRORS = (EOFError, ValueError, IndexError, OverflowError)
_DAMAGED = "the Avro block is damaged"


class Header(NamedTuple):
    schema: Any  # without logical types, so that times stay numbers
    nanos_per_tick: int | None
    codec: str
    checksum: bytes | None
    marker: bytes


class _Block(NamedTuple):
    offset: int
    stored: bytes
    records: bytes = b""
    record_count: int = 0
    fault: BadInputError | None = None


def encode_avro(batch: MessageBatch) -> bytes:
    """Returns a whole file with a checksum. The same messages give the same bytes."""
    blocks, file = list(encode_blocks(batch)), io.BytesIO()
    checksum = _checksum(blocks)
    _write(file, blocks, checksum, {_CHECKSUM: checksum})
    return file.getvalue()


def write_avro(file: BinaryIO, batches: Iterable[MessageBatch]) -> None:
    blocks = itertools.chain.from_iterable(map(encode_blocks, batches))
    first = list(itertools.islice(blocks, 1))
    _write(file, itertools.chain(first, blocks), _checksum(first), {})


def decode_avro(segment: bytes) -> MessageBatch:
    """Returns every message of a whole file, or raises `UncrewError` if it has any fault."""
    batches = []
    try:
        header = parse_header(segment)
        if header.schema != reading_schema(orjson.dumps(MESSAGE_RECORD))[0]:
            raise BadInputError("the schema is not uncrew.v1.Message")
        for item in read_avro(header, iter([segment]), "damaged Avro"):
            if isinstance(item, Reject):
                raise UncrewError(item.detail)
            batches.append(item)
    except BadInputError as fault:
        raise UncrewError(f"damaged Avro: {fault}") from None
    return MessageBatch.concat(batches)


def is_avro(head: bytes) -> bool:
    return bool(head) and _MAGIC.startswith(head[: len(_MAGIC)])


def parse_header(head: bytes) -> Header:
    try:
        fields: Any = fastavro.schemaless_reader(io.BytesIO(head), _HEADER)
    except _DECODING_ERRORS:
        fields = None
    if not fields or not is_avro(head):
        raise BadInputError("the Avro header is cut off or damaged", Reason.TRUNCATED_FILE)
    meta = fields["meta"]
    if (codec := meta.get("avro.codec", b"null").decode(errors="replace")) not in _UNPACKERS:
        raise BadInputError(f"the Avro codec {codec[:40]!r} is not supported")
    return Header(
        *reading_schema(meta.get("avro.schema", b"")), codec, meta.get(_CHECKSUM), fields["sync"]
    )


def expansion(head: bytes) -> float:
    """Estimates the bytes of content for each byte stored, from the first block."""
    first = next(_blocks(parse_header(head), iter([head]), 0), None)
    return len(first.records) / len(first.stored) if first and first.records else 1


def read_avro(
    header: Header, chunks: Iterator[bytes], name: str, start: int = 0
) -> Iterator[MessageBatch | Reject]:
    """Reads from `start`, which is 0 or where a block begins."""
    blocks = _blocks(header, chunks, start)
    for run in constrained_batches(
        blocks, content.CHUNK_BYTES, get_len=lambda b: len(b.records) + len(b.stored), strict=False
    ):
        records, count = b"".join(b.records for b in run), sum(b.record_count for b in run)
        # So few bytes cannot hold a message that is too large.
        plain = count and len(records) <= limits.MAX_MESSAGE_BYTES and not any(b.fault for b in run)
        if plain and (
            batch := decode_columns(header.schema, count, records, header.nanos_per_tick)
        ):
            yield batch
        else:
            rows = (row for block in run for row in _rows(header, block, name))
            yield from batches_of(rows, header.nanos_per_tick)


def _checksum(blocks: Iterable[Any]) -> str:
    crc = 0
    for block in blocks:
        crc = zlib.crc32(block.bytes_.getvalue(), crc)
    return f"{crc:08x}"


def _write(file: BinaryIO, blocks: Iterable[Any], seed: str, metadata: dict[str, str]) -> None:
    marker = hashlib.blake2b(seed.encode(), digest_size=16).digest()  # Avro's own is random
    fastavro.writer(file, MESSAGE_RECORD, [], "deflate", metadata=metadata, sync_marker=marker)
    for block in blocks:
        # Every Avro reader has deflate. ISA-L's packs telemetry as zlib's does, four times as fast.
        packed = isal_zlib.compress(block.bytes_.getvalue(), wbits=-zlib.MAX_WBITS)
        fastavro.schemaless_writer(file, "long", block.num_records)
        fastavro.schemaless_writer(file, "bytes", packed)
        file.write(marker)


def _blocks(header: Header, chunks: Iterator[bytes], start: int) -> Iterator[_Block]:
    offset, unpacked, crc, intact = start, 0, 0, True
    for text, dropped in content.align(chunks, header.marker, limits.MAX_BLOCK_BYTES):
        *pieces, rest = text.split(header.marker)
        for stored in pieces:
            if offset:  # the first piece is the header
                block = _unpack(header.codec, offset, stored)
                yield block
                crc, intact = zlib.crc32(block.records, crc), intact and not block.fault
                refused = block.fault and block.fault.reason is Reason.TOO_LARGE
                unpacked += limits.MAX_BLOCK_BYTES if refused else len(block.records)
            offset, dropped = offset + len(stored) + dropped + len(header.marker), 0
            try:
                content.check_expansion(offset - start, unpacked)
            except BadInputError as fault:
                yield _Block(offset, b"", fault=fault)
                return
    if rest or (intact and header.checksum not in (None, b"%08x" % crc)):
        cause = "the Avro file is cut off" + ("" if rest else " or altered: its checksum is wrong")
        yield _Block(offset, rest, fault=BadInputError(cause, Reason.TRUNCATED_FILE))


def _unpack(codec: str, offset: int, stored: bytes) -> _Block:
    file, limit = io.BytesIO(stored), limits.MAX_BLOCK_BYTES
    try:
        count: Any = fastavro.schemaless_reader(file, "long")
        size = fastavro.schemaless_reader(file, "long")
        packed = file.read()
        records = stored if len(stored) > limit else _UNPACKERS[codec](packed, limit + 1)
    except (*_DECODING_ERRORS, zlib.error, lzma.LZMAError, OSError):
        return _Block(offset, stored, fault=BadInputError(_DAMAGED))
    if len(records) > limit:
        cause = f"the Avro block holds more than {limit // limits.MIB} MiB"
        return _Block(offset, stored, fault=BadInputError(cause, Reason.TOO_LARGE))
    if size != len(packed) or not 0 <= count <= len(records):
        return _Block(offset, stored, fault=BadInputError(_DAMAGED))
    return _Block(offset, stored, records, count)


def _unsnappy(packed: bytes, limit: int) -> bytes:
    # Snappy begins with its length: an Avro long, but without the zigzag.
    zigzag: Any = fastavro.schemaless_reader(io.BytesIO(packed), "long")
    if (size := 2 * zigzag if zigzag >= 0 else -2 * zigzag - 1) >= limit:
        return bytes(limit)
    records: bytes = pa.decompress(packed[:-4], size, codec="snappy", asbytes=True)
    if zlib.crc32(records) != int.from_bytes(packed[-4:]):
        raise ValueError("wrong checksum")
    return records


# Each stops at `limit` bytes.
_UNPACKERS: dict[str, Callable[[bytes, int], bytes]] = {
    "null": lambda packed, _: packed,
    "deflate": lambda packed, limit: zlib.decompressobj(-zlib.MAX_WBITS).decompress(packed, limit),
    "bzip2": lambda packed, limit: bz2.BZ2Decompressor().decompress(packed, limit),
    "xz": lambda packed, limit: lzma.LZMADecompressor(memlimit=2 * limit).decompress(packed, limit),
    "zstandard": lambda packed, limit: pa.input_stream(pa.py_buffer(packed), "zstd").read(limit),
    "snappy": _unsnappy,
}


def _rows(header: Header, block: _Block, name: str) -> Iterator[Row | Reject]:
    place, file = f"{name} block at byte {block.offset}", io.BytesIO(block.records)
    for number in range(1, block.record_count + 1):
        start = file.tell()
        try:
            record = fastavro.schemaless_reader(
                file, header.schema, handle_unicode_errors="surrogateescape"
            )
        except _DECODING_ERRORS:
            yield BadInputError(_DAMAGED).reject(place, block.stored)
            return
        try:
            yield row_of(_in_utf8(fields_of(record)), header.nanos_per_tick)
        except BadInputError as fault:
            yield fault.reject(f"{place}, record {number}", block.records[start : file.tell()])
    if block.fault or file.read(1):
        yield (block.fault or BadInputError(_DAMAGED)).reject(place, block.stored)


def _in_utf8(fields: dict[str, Any]) -> dict[str, Any]:
    try:
        orjson.dumps(fields, default=lambda _: None)  # it refuses the escapes of bad bytes
    except orjson.JSONEncodeError:
        raise BadInputError("the text is not UTF-8") from None
    return fields
