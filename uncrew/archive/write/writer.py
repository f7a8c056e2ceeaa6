"""Writes validated events to an archive's trees."""

import itertools
from collections import Counter
from collections.abc import Callable, Container, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from uncrew.archive.archive import Archive
from uncrew.archive.index_entries import entries_of
from uncrew.archive.layout import Tree, topic_folder
from uncrew.archive.missions.index import add_entry
from uncrew.archive.windows import Schedule
from uncrew.archive.write.commit import commit
from uncrew.archive.write.drafts import drafts_of
from uncrew.archive.write.neighbours import Neighbours
from uncrew.errors import UnavailableError, UncrewError
from uncrew.events.mapping import Role
from uncrew.events.ordering import order_events
from uncrew.events.rows import to_rows
from uncrew.retries import with_retry

T = TypeVar("T")

# Decoded events take ten times the room, so a large group is decoded a few drones at a time.
_CHUNK_BYTES, _LARGEST_CHUNK_BYTES = 2 * 2**20, 512 * 2**20
# A write mostly waits, on a disk or on the network.
_WRITES_AT_ONCE = 8


@dataclass(frozen=True)
class Written:
    """`held` names the drones that the store refused, each with the cause."""

    events: int = 0
    duplicates: int = 0
    files: int = 0
    names: tuple[str, ...] = field(default=(), compare=False)
    held: Mapping[str, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return f"{self.events:,} events in {self.files:,} files, {self.duplicates:,} duplicates"


def write_events(
    events: pa.Table, archive: Archive, schedule: Schedule, fresh: Container[int] = ()
) -> Written:
    """Stores each event that the archive lacks. It is safe to repeat, and to run twice at once.

    A drone whose files the store refuses stops no other. Only an outage raises. `fresh` is as
    for `Neighbours`.
    """
    new = Counter[Tree]()
    names: list[str] = []
    refused: dict[str, str] = {}  # by the drone's folder
    mapping = archive.schema.mapping
    neighbours = Neighbours(archive, schedule.window, fresh)

    def attempt(topic: str, write: Callable[..., T], *arguments: object) -> T | None:
        try:
            return write(*arguments)
        except UnavailableError:
            raise
        except UncrewError as error:
            refused.setdefault(topic, str(error))
            return None

    with ThreadPoolExecutor(_WRITES_AT_ONCE) as pool:
        for some in _in_chunks(events):
            ordered = order_events(some, archive.schema)
            rows = to_rows(ordered, archive.schema)
            # The index comes first, so that no stored mission is ever missing from it.
            if mapping.has(Role.MISSION):
                entries = entries_of(rows, mapping, schedule.window)
                list(pool.map(lambda e: attempt(e.topic, add_entry, archive.store, e), entries))
            drafts = [
                d for d in drafts_of(ordered, rows, archive, schedule) if d.topic not in refused
            ]
            for window in {draft.window for draft in drafts}:
                neighbours.declare(window)
            parts = pool.map(
                lambda d: attempt(d.topic, with_retry, commit, d, archive, neighbours), drafts
            )
            for file, count in filter(None, parts):
                new[file.tree] += count
                names.append(file.name)
    written = max(new.values(), default=0)
    drones = Counter(events["uav"].to_pylist() if refused else ())
    held = {uav: refused[topic] for uav in drones if (topic := topic_folder(uav)) in refused}
    duplicates = max(0, len(events) - written - sum(drones[uav] for uav in held))
    return Written(written, duplicates, len(names), tuple(names), held)


def _in_chunks(events: pa.Table) -> Iterator[pa.RecordBatch]:
    """Yields whole drones, a few at a time. Only a drone too big to decode at once is cut."""
    if not len(events):
        return
    drones = np.concatenate([c.indices for c in events["uav"].dictionary_encode().chunks])
    lengths = [pc.binary_length(events[name]).fill_null(0) for name in ("body", "original")]
    sizes = pc.add(*lengths).to_numpy()
    totals = np.bincount(drones, sizes).astype(np.int64)
    chunks = ((np.cumsum(totals) - totals) // _CHUNK_BYTES)[drones]
    for chunk in np.flatnonzero(np.bincount(chunks)):
        chosen = chunks == chunk
        some = events if chosen.all() else events.filter(chosen)
        pieces = np.cumsum(sizes[chosen]) // _LARGEST_CHUNK_BYTES
        edges = [0, *(np.flatnonzero(np.diff(pieces)) + 1), len(some)]
        for first, end in itertools.pairwise(edges):
            yield pa.concat_batches(some[first:end].to_batches())
