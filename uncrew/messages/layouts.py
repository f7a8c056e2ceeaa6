"""Tells from a file's first bytes how to read it. Its name is never looked at."""

import codecs
import re
from enum import Enum, auto

from uncrew.messages import content
from uncrew.messages.avro_container import MAGIC
from uncrew.messages.content import Chunks, UnreadableError


class Layout(Enum):
    AVRO = auto()
    JSON_LINES = auto()
    JSON_DOCUMENT = auto()


_OTHER_FORMATS = {
    b"PAR1": "a Parquet file",
    b"\x89PNG": "a PNG image",
    b"\xff\xd8\xff": "a JPEG image",
    b"%PDF": "a PDF document",
    b"ULog": "a PX4 log, which `uncrew import` converts",
    b"PK\x03\x04": "a zip archive, which must be unpacked first",
    b"BZh": "a bzip2 file, which must be unpacked first",
    b"\xfd7zXZ": "an xz file, which must be unpacked first",
    b"\x28\xb5\x2f\xfd": "a zstd file, which must be unpacked first",
    b"\x1f\x8b": "gzipped twice",
}
_TAR_MAGIC, _TAR_MAGIC_AT = b"ustar", 257
_MESSAGE_KEY = re.compile(rb'"(?:data|message_?id)"\s*+:', re.IGNORECASE)
_OPENING_LINE = re.compile(rb"^[ \t]*+[{\[]", re.MULTILINE)
_ARRAY_OF_OBJECTS = re.compile(rb"\s*+\[[\s\[]*+(?:\{|\Z)")
_OBJECT_ON_A_LINE = re.compile(rb"^\{.*\}[ \t\r,]*+$", re.MULTILINE)
# So few records get a complaint each, even if none is a message.
_FEW = 100


def unwrap(chunks: Chunks) -> tuple[Layout, Chunks]:
    """Returns a file's layout, and its content unpacked and, if it is text, in UTF-8."""
    head, chunks = content.peek(chunks)
    if content.is_gzip(head):
        head, chunks = content.peek(content.gunzip(chunks))
    if head and MAGIC.startswith(head[: len(MAGIC)]):
        return Layout.AVRO, chunks
    _refuse_other_formats(head)
    if encoding := content.wide_encoding(head):
        head, chunks = content.peek(content.to_utf8(chunks, encoding))
    if _ends_lines_with_cr(head):
        head, chunks = content.peek(chunk.replace(b"\r", b"\n") for chunk in chunks)
    return _json_layout(head.removeprefix(codecs.BOM_UTF8)), _without_bom(chunks)


def splittable_layout(head: bytes) -> Layout | None:
    """Returns the layout of a file that can be read from its middle, and None for any other."""
    if content.is_gzip(head) or content.wide_encoding(head) or _ends_lines_with_cr(head):
        return None
    try:
        layout, _ = unwrap(iter([head]))
    except UnreadableError:
        return None
    return None if layout is Layout.JSON_DOCUMENT else layout


def _without_bom(chunks: Chunks) -> Chunks:
    yield next(chunks).removeprefix(codecs.BOM_UTF8)
    yield from chunks


def _ends_lines_with_cr(head: bytes) -> bool:
    return b"\n" not in head and b"\r" in head


def _refuse_other_formats(head: bytes) -> None:
    for magic, name in _OTHER_FORMATS.items():
        if head.startswith(magic):
            raise _no_message_file(name)
    if head.startswith(_TAR_MAGIC, _TAR_MAGIC_AT) and b"\0" in head[:_TAR_MAGIC_AT]:
        raise _no_message_file("a tar archive, which must be unpacked first")


def _json_layout(head: bytes) -> Layout:
    opening = _OPENING_LINE.search(head)
    is_one_long_line = len(head) >= content.CHUNK_BYTES - len(codecs.BOM_UTF8) and b"\n" not in head
    if not (opening and _MESSAGE_KEY.search(head)):
        if not head.strip() or (is_one_long_line and not opening and b"\0" not in head):
            return Layout.JSON_LINES
        if not opening or b"\0" in head or max(head.count(b"\n"), head.count(b"{")) > _FEW:
            raise _no_message_file(_describe(head))
    if _ARRAY_OF_OBJECTS.match(head, opening.start()):
        return Layout.JSON_DOCUMENT
    if is_one_long_line or _OBJECT_ON_A_LINE.search(head):
        return Layout.JSON_LINES
    return Layout.JSON_DOCUMENT


def _describe(head: bytes) -> str:
    if b"\0" in head:
        return "binary data"
    if re.match(rb'[\s\[]*+\{\s*+"', head):
        return 'JSON whose records have no "data"'
    if head.startswith("┌".encode()):
        return "a table, so run gcloud again with --format=json"
    beginning = head.lstrip().splitlines()[0][:40].decode(errors="replace")
    return f"text that begins {beginning!r}"


def _no_message_file(what: str) -> UnreadableError:
    return UnreadableError(f"not a message file (JSON Lines, JSON or Avro): it is {what}")
