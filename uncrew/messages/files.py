"""Finds, reads and writes message files."""

import base64
import glob
import gzip
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import orjson

from uncrew.errors import NotFoundError
from uncrew.messages.avro import decode_avro, encode_avro
from uncrew.messages.jsonl import message_line
from uncrew.messages.message import Message, MessageBatch
from uncrew.messages.rejects import Reason, Reject
from uncrew.times import parse_time


@dataclass(frozen=True, slots=True)
class FilePart:
    location: str
    start: int
    size: int


def plan_reads(patterns: Sequence[str]) -> list[FilePart]:
    found: set[Path] = set()
    for pattern in patterns:
        paths = [Path(name).resolve() for name in glob.glob(pattern, recursive=True)]  # noqa: PTH207
        files = {file for path in paths for file in (path, *path.rglob("[!.]*")) if file.is_file()}
        if not files:
            raise NotFoundError(f"no file matches {pattern}")
        found |= files
    return [FilePart(str(path), 0, path.stat().st_size) for path in sorted(found)]


def read_part(part: FilePart) -> Iterator[MessageBatch | Reject]:
    content = Path(part.location).read_bytes()
    if content.startswith(b"\x1f\x8b"):
        content = gzip.decompress(content)
    if content.startswith(b"Obj\x01"):
        yield decode_avro(content)
        return
    messages = []
    for number, line in enumerate(content.splitlines(), 1):
        try:
            record = orjson.loads(line)
            time = record.get("publish_time")
            messages.append(
                Message(
                    record.get("topic", ""),
                    base64.b64decode(record["data"], validate=True),
                    record.get("attributes", {}),
                    record.get("ordering_key", ""),
                    record.get("message_id", ""),
                    parse_time(time) // 1000 if time else None,
                )
            )
        except (ValueError, KeyError) as error:
            detail = f"{part.location} line {number}: {error}"
            yield Reject(Message("", line), Reason.UNREADABLE_RECORD, detail)
    if messages:
        yield MessageBatch.of(messages)


def read_files(patterns: Sequence[str]) -> Iterator[MessageBatch | Reject]:
    for part in plan_reads(patterns):
        yield from read_part(part)


def write_messages(location: str, messages: Iterable[Message]) -> int:
    rows = list(messages)
    if location.endswith(".avro"):
        content = encode_avro(MessageBatch.of(rows))
    else:
        content = b"".join(map(message_line, rows))
    Path(location).write_bytes(gzip.compress(content) if location.endswith(".gz") else content)
    return len(rows)
