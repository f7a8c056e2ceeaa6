"""Finds the records in JSON of any layout: arrays, indented objects, or one after another."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from uncrew.messages.content import Chunks, Spool, UnreadableError
from uncrew.messages.rejects import Reason

# Up to the next bracket that is outside a string. No string spans lines, so a missing quote
# spoils no more than its own.
_STRING_BODY = rb'"(?:[^"\\\n]++|\\[^\n]|\\(?=\n))*+'
_TO_BRACKET = re.compile(rb'(?:[^"{}\[\]]++|%s["\n])*+' % _STRING_BODY)
_OPEN_STRING = re.compile(rb"%s(\\?)" % _STRING_BODY)
_BLANK = b" \t\r\n"
# What may stand between records, with the bytes of a byte-order mark and of DOS's end of file.
_SEPARATORS = _BLANK + b",[]\xef\xbb\xbf\x1a"
_MAX_OPEN_BRACKETS = 250_000
_OPEN_OBJECT, _CLOSE_OBJECT, _OPEN_ARRAY, _CLOSE_ARRAY, _QUOTE = b'{}[]"'


class Piece(NamedTuple):
    """An outermost object, or text between two that is no separator. It is not yet parsed."""

    line: int
    text: bytes
    fault: UnreadableError | None


def split_json(chunks: Chunks) -> Iterator[Piece]:
    splitter = _Splitter()
    try:
        for chunk in chunks:
            yield from splitter.feed(chunk)
    except UnreadableError as fault:
        yield from splitter.finish(fault)
    else:
        yield from splitter.finish(None)


class _Splitter:
    def __init__(self) -> None:
        self._spool = Spool()
        self._line = self._first_line = 1
        self._open_arrays = 0  # those around the records
        self._open = bytearray()  # the brackets inside the current record
        self._open_string = b""  # stands in for a string that the last chunk ended in
        self._last_sign = b""

    def feed(self, chunk: bytes) -> Iterator[Piece]:
        text, kept, at = self._open_string + chunk, len(self._open_string), 0
        self._open_string = b""
        while True:
            start, at = at, _end_of(_TO_BRACKET, text, at)
            self._last_sign = text[start:at].rstrip(_BLANK)[-1:] or self._last_sign
            if at == len(text):
                break
            if text[at] == _QUOTE:
                escaping = _end_of(_OPEN_STRING, text, at, group=1) != len(text)
                self._open_string = b'"\\' if escaping else b'"'
                break
            if (edge := self._step(text[at])) is not None:
                self._keep(text[kept : at + edge])
                kept = at + edge
                yield from self._take(is_object=edge == 1)
            self._last_sign = text[at : at + 1]
            at += 1
            if len(self._open) + self._open_arrays > _MAX_OPEN_BRACKETS:
                self._keep(text[kept:at])
                cause = "the JSON is nested too deeply, so the rest was not read"
                raise UnreadableError(cause, Reason.TOO_LARGE)
        self._keep(text[kept:])

    def finish(self, fault: UnreadableError | None) -> Iterator[Piece]:
        if fault is None and (self._open or self._open_arrays):
            inside = "a record" if self._open else "an array"
            fault = UnreadableError(f"the file is cut off inside {inside}", Reason.TRUNCATED_FILE)
        if fault is None:
            yield from self._take(is_object=False)
        else:
            line = self._first_line if self._spool else self._line
            yield Piece(line, self._spool.take()[0], fault)

    def _step(self, bracket: int) -> int | None:
        """Follows a bracket. Returns 0 if a piece ends just before it, and 1 if just after."""
        if bracket == _OPEN_OBJECT:
            # In an object only a value can open another, so the last record lacks its brace.
            unclosed = self._open.endswith(b"{") and self._last_sign != b":"
            if not self._open or unclosed:
                self._open[:] = b"{"
                return 0
        if not self._open:
            change = (bracket == _OPEN_ARRAY) - (bracket == _CLOSE_ARRAY)
            self._open_arrays = max(0, self._open_arrays + change)
        elif bracket in (_OPEN_OBJECT, _OPEN_ARRAY):
            self._open.append(bracket)
        else:
            self._open.pop()
            if not self._open:
                self._open_arrays -= bracket == _CLOSE_ARRAY and self._open_arrays > 0
                return 1
        return None

    def _keep(self, text: bytes) -> None:
        content = text if self._spool else text.lstrip(_SEPARATORS)
        if not self._spool:
            self._first_line = self._line + text.count(b"\n", 0, len(text) - len(content))
        self._spool.add(content)
        self._line += text.count(b"\n")

    def _take(self, *, is_object: bool) -> Iterator[Piece]:
        text, fault = self._spool.take()
        if text:
            yield Piece(self._first_line, text if is_object else text.rstrip(_SEPARATORS), fault)


def _end_of(pattern: re.Pattern[bytes], text: bytes, at: int, group: int | None = None) -> int:
    match = pattern.match(text, at)
    assert match, "these patterns match wherever they are used"
    return match.end() if group is None else match.start(group)
