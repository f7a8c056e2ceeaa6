"""Adds one drone's window to one tree, exactly once, whoever else is writing."""

import itertools

import numpy as np

from uncrew.archive.archive import Archive
from uncrew.archive.layout import WindowFile
from uncrew.archive.write.drafts import Draft
from uncrew.archive.write.duplicates import Sieve
from uncrew.archive.write.neighbours import Neighbours
from uncrew.errors import UncrewError


def commit(draft: Draft, archive: Archive, neighbours: Neighbours) -> tuple[WindowFile, int] | None:
    """Writes the rows that the folder lacks as its next part. Returns that part and its row count.

    Parts are numbered without gaps and created only if absent. So a writer that wins a number has
    seen every part before it, and one that loses looks again.
    """
    sieve = Sieve(archive, draft)
    refused = None
    stored = neighbours.expected(draft.folder, draft.window)
    while True:
        sieve.leave_out(stored)
        if not (unseen := sieve.is_new).any():
            return None

        taken = {file.part for file in stored if file.window == draft.window}
        part = next(number for number in itertools.count() if number not in taken)
        content = draft.whole if unseen.all() else draft.encode(np.flatnonzero(unseen))
        new = WindowFile(draft.window, draft.folder, part, draft.tree)
        if new == refused:
            raise UncrewError(f"{archive.store.url}/{new.name} is in the way, and is not a file")
        if archive.store.create(new.name, content):
            if part or not neighbours.is_fresh(draft.window):  # few others get a further part
                sieve.remember(new, len(content))
            return new, int(unseen.sum())
        refused, stored = new, neighbours.current(draft.folder, draft.window)
