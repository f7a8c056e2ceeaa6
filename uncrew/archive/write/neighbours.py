"""Finds the stored files that may hold a window's events, with as few listings as is safe."""

from collections import defaultdict
from collections.abc import Container
from datetime import date
from functools import cached_property
from typing import TypeAlias

from uncrew.archive import writers
from uncrew.archive.archive import Archive
from uncrew.archive.layout import WindowFile
from uncrew.archive.windows import Window
from uncrew.retries import with_retry

Sizes: TypeAlias = dict[WindowFile, int]
_ByLengthAndStart: TypeAlias = dict[int, dict[int, Sizes]]


class Neighbours:
    """Serves one round of writes. What it says may be out of date, which a refused name shows.

    `fresh` has the starts of the windows that are being written for the first time, as far as the
    caller knows. Any other may have lost its first part to a repair, and is always looked at.
    """

    def __init__(self, archive: Archive, length: int, fresh: Container[int]) -> None:
        self._archive = archive
        self._length = length
        self._fresh = fresh
        self._has_one_length: dict[date, bool] = {}
        self._listings: dict[str, _ByLengthAndStart] = {}
        self._asked: set[tuple[str, Window]] = set()

    def declare(self, window: Window) -> None:
        """Must precede every other call for that window."""
        if (day := window.opens.date()) not in self._has_one_length:
            self._has_one_length[day] = with_retry(
                writers.declare_day, self._archive.store, day, self._length, self._archive.trees
            )

    def is_fresh(self, window: Window) -> bool:
        return window.start in self._fresh

    def expected(self, folder: str, window: Window) -> Sizes:
        """Returns the folder's files that overlap the window, as last seen. A retry looks again."""
        if (folder, window) in self._asked:
            return self.current(folder, window)
        self._asked.add((folder, window))
        if self.is_fresh(window) and self._has_one_length[window.opens.date()]:
            return {}
        listing = self._listings.get(self._prefix(folder, window))
        return self.current(folder, window) if listing is None else _overlapping(listing, window)

    def current(self, folder: str, window: Window) -> Sizes:
        prefix = self._prefix(folder, window)
        listing: _ByLengthAndStart = defaultdict(lambda: defaultdict(dict))
        for name, size in self._archive.store.files(prefix):
            if file := WindowFile.parse(name):
                listing[file.window.length][file.window.start][file] = size
        self._listings[prefix] = listing
        return _overlapping(listing, window)

    @cached_property
    def _is_all_dated(self) -> bool:
        return writers.is_all_dated(self._archive.store)

    def _prefix(self, folder: str, window: Window) -> str:
        if self._has_one_length[window.opens.date()] and self._is_all_dated:
            return f"{folder}/{window.name}-"
        return f"{folder}/{window.opens:%Y%m%d}T"


def _overlapping(listing: _ByLengthAndStart, window: Window) -> Sizes:
    found: Sizes = {}
    for length, by_start in listing.items():
        for start in range(window.start // length * length, window.start + window.length, length):
            found |= by_start.get(start, {})
    return found
