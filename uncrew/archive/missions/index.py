"""The index in `missions/`: an empty file for each window in which a drone named a mission.

An entry says only where to look. So it needs no rewriting when a late event changes a mission, and
one too many does no harm.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial

import pyarrow as pa

from uncrew.archive import meta
from uncrew.archive.archive import Archive
from uncrew.archive.index_entries import MISSIONS, IndexEntry, entries_of, mission_folder
from uncrew.archive.layout import Tree, WindowFile, flight_folder, topic_folder
from uncrew.retries import with_retry
from uncrew.storage.base import READS_AT_ONCE, Store


def add_entry(store: Store, entry: IndexEntry) -> bool:
    """Returns whether it was new."""
    return with_retry(store.create, entry.name, b"")


def find_entries(store: Store, mission: str, uav: str | None = None) -> list[IndexEntry]:
    """Takes one listing."""
    below = "" if uav is None else f"{topic_folder(uav)}/"
    return _listed(store, f"{MISSIONS}/{mission_folder(mission)}/{below}")


def unindexed(archive: Archive, rows: pa.RecordBatch) -> set[str]:
    """Returns the index's folders that lack an entry for some of the rows."""
    listed = cache(partial(_listed, archive.store))
    return {
        wanted.folder
        for wanted in entries_of(rows, archive.schema.mapping, window=1)
        if not any(
            entry.window.overlaps(wanted.window.start_nanos, wanted.window.end_nanos)
            for entry in listed(f"{wanted.folder}/")
        )
    }


def build_index(archive: Archive, on_file: Callable[[], object]) -> int:
    """Adds what the index lacks for the archived events, and returns how many entries that was."""

    def index(file: WindowFile) -> int:
        rows = with_retry(archive.rows, file)
        entries = entries_of(rows, archive.schema.mapping, file.window.length)
        on_file()
        return sum(add_entry(archive.store, entry) for entry in entries)

    added = 0
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        for files in _files_without_flight(archive):
            added += sum(pool.map(index, files))
    meta.declare_indexed(archive.store, archive.schema)
    return added


def _listed(store: Store, prefix: str) -> list[IndexEntry]:
    entries = (IndexEntry.parse(one.name) for one in with_retry(store.files, prefix))
    return [entry for entry in entries if entry]


def _files_without_flight(archive: Archive) -> Iterator[list[WindowFile]]:
    """Yields a folder at a time, so that a year's names are never in memory together."""
    for tree in archive.trees[:1] or Tree:
        top = tree if tree is Tree.PARQUET else flight_folder(None)
        for folder in with_retry(archive.store.folders, top):
            yield with_retry(archive.files, f"{top}/{folder}/")
