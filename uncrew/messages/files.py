"""Message files: Pub/Sub messages at rest, on disk or in Cloud Storage.

Reading is planned in one place and done in many: `plan_reads` cuts the input into parts, and
`read_part` reads any one of them by itself.
"""

import functools
import gzip
import io
import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from typing import BinaryIO

from uncrew.errors import UnavailableError, UsageError
from uncrew.messages import limits
from uncrew.messages.avro import read_avro, write_avro
from uncrew.messages.avro_container import parse_header, read_blocks
from uncrew.messages.avro_schema import record_schema
from uncrew.messages.batching import in_batches, rebatch
from uncrew.messages.content import CHUNK_BYTES, UnreadableError, chunks_of, peek
from uncrew.messages.finding import find_files, locate
from uncrew.messages.json_read import read_document, read_lines
from uncrew.messages.jsonl import message_line
from uncrew.messages.layouts import Layout, splittable_layout, unwrap
from uncrew.messages.message import Message, MessageBatch
from uncrew.messages.ranges import lines_before, whole_lines
from uncrew.messages.rejects import Reason, Reject
from uncrew.storage.output import replacing

PART_BYTES = 32 * limits.MIB
# A smaller file is neither opened while planning nor split, and is fetched in one request.
_SMALL_FILE_BYTES = 8 * limits.MIB
_MAX_GUESSED_EXPANSION = 32


@dataclass(frozen=True, slots=True)
class FilePart:
    """A file, or `size` bytes of it from `start`. `location` is a full path or a gs:// URL."""

    location: str
    start: int
    size: int
    file_size: int


def plan_reads(patterns: Sequence[str]) -> list[FilePart]:
    """Takes files, folders and globs. Raises `NotFoundError` if one of them matches nothing."""
    sizes = dict(entry for pattern in patterns for entry in find_files(pattern))
    return [part for location, size in sizes.items() for part in _parts(location, size)]


def read_part(part: FilePart) -> Iterator[MessageBatch | Reject]:
    """Bad content gives rejects. Only a file that cannot be fetched raises `UncrewError`."""
    return rebatch(_read(part))


def read_files(patterns: Sequence[str]) -> Iterator[MessageBatch | Reject]:
    return rebatch(itertools.chain.from_iterable(map(_read, plan_reads(patterns))))


def write_messages(location: str, messages: Iterable[Message]) -> int:
    """Writes a file, whole or not at all, in the format that its name says. Returns the count."""
    name = location.lower()
    if not name.endswith((".jsonl", ".jsonl.gz", ".avro")):
        raise UsageError(f"{location}: a message file's name ends in .jsonl, .jsonl.gz or .avro")
    count = 0

    def counted() -> Iterator[list[Message]]:
        nonlocal count
        for batch in in_batches(messages):
            count += len(batch)
            yield batch

    with replacing(location) as file:
        if name.endswith(".avro"):
            write_avro(file, map(MessageBatch.of, counted()))
        else:
            # With no name and no time in the gzip header, the same messages give the same bytes.
            packing = name.endswith(".gz")
            with (
                gzip.GzipFile("", "wb", 4, file, mtime=0) if packing else nullcontext(file) as text
            ):
                for batch in counted():
                    text.write(b"".join(map(message_line, batch)))
    return count


def _parts(location: str, size: int) -> list[FilePart]:
    content = size * _expansion(location) if size > _SMALL_FILE_BYTES else 0
    if (count := round(content / PART_BYTES)) < 2:
        return [FilePart(location, 0, size, size)]
    step = math.ceil(size / count)
    return [FilePart(location, at, min(step, size - at), size) for at in range(0, size, step)]


def _expansion(location: str) -> float:
    """Estimates a file's content per stored byte. It is 0 for a file that cannot be split."""
    store, name = locate(location)
    with store.open(name) as file:
        head = file.read(CHUNK_BYTES)
    if (layout := splittable_layout(head)) is not Layout.AVRO:
        return 1 if layout else 0
    try:
        header = parse_header(head)
        record_schema(header.meta.get("avro.schema", b""))
    except UnreadableError:
        return 0
    first = next(read_blocks(header, iter([head]), 0, None), None)
    if not first or not first.records:
        return 1
    return min(len(first.records) / len(first.stored), _MAX_GUESSED_EXPANSION)


def _read(part: FilePart) -> Iterator[MessageBatch | Reject]:
    store, name = locate(part.location)
    small = part.file_size <= _SMALL_FILE_BYTES
    # A file's name may hold bytes that are not text, which a reject's detail must be.
    label = part.location.encode(errors="backslashreplace").decode()
    with io.BytesIO(store.read(name)) if small else store.open(name) as file:
        try:
            read = _read_whole if part.size == part.file_size else _read_range
            yield from _unless_hopeless(read(file, part, label))
        except UnreadableError as fault:
            file.seek(0)
            yield fault.reject(label, file.read(limits.EXCERPT_BYTES))
        except OSError as error:
            raise UnavailableError(f"cannot read {label}: {error.strerror}") from error


def _read_whole(file: BinaryIO, _: FilePart, label: str) -> Iterator[MessageBatch | Reject]:
    layout, chunks = unwrap(chunks_of(file))
    if layout is Layout.AVRO:
        head, chunks = peek(chunks)
        return read_avro(parse_header(head), chunks, label)
    read = read_lines if layout is Layout.JSON_LINES else read_document
    return read(chunks, lambda line: f"{label} line {line}")


def _read_range(file: BinaryIO, part: FilePart, label: str) -> Iterator[MessageBatch | Reject]:
    head, end = file.read(CHUNK_BYTES), part.start + part.size
    if splittable_layout(head) is Layout.AVRO:
        return read_avro(parse_header(head), chunks_of(file, part.start), label, part.start, end)
    before = functools.cache(lambda: lines_before(part.location, part.file_size, part.start))
    lines = whole_lines(file, part.start, end)
    return read_lines(lines, lambda line: f"{label} line {before() + line}")


def _unless_hopeless(items: Iterator[MessageBatch | Reject]) -> Iterator[MessageBatch | Reject]:
    in_a_row = 0
    for item in items:
        in_a_row = in_a_row + 1 if isinstance(item, Reject) else 0
        if isinstance(item, Reject) and in_a_row > limits.MAX_UNREADABLE_IN_A_ROW:
            verdict = f"after {in_a_row - 1:,} unreadable records in a row, the rest was not read"
            yield Reject(item.message, Reason.TRUNCATED_FILE, f"{item.detail}; {verdict}")
            return
        yield item
