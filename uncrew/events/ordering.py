"""Puts events in the archive's order and drops their duplicates."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from uncrew.events.identity import identity_of
from uncrew.events.schema import EventSchema
from uncrew.events.screening import payloads_of

Contents = Callable[[np.ndarray], list[tuple[Any, bytes]]]


def order_events(events: pa.RecordBatch, schema: EventSchema) -> pa.RecordBatch:
    """Returns each event once, by drone, time, sequence and content."""

    def contents(rows: np.ndarray) -> list[tuple[Any, bytes]]:
        tied = events.take(rows)
        payloads, flights = payloads_of(tied).to_pylist(), tied["flight_attribute"].to_pylist()
        sent = list(zip(payloads, flights, strict=True))
        identities = {one: identity_of(*one, schema) for one in set(sent)}
        return [(identities[one], one[0]) for one in sent]

    drones = events["uav"].dictionary_encode().indices
    keys = [column.to_numpy() for column in (drones, events["nanos"], events["sequence"])]
    return events.take(distinct_order(keys, contents))


def distinct_order(keys: Sequence[np.ndarray], contents: Contents) -> np.ndarray:
    """Returns the indices of the distinct rows, sorted by `keys` and then by identity.

    `contents` gives the identity and the bytes of the rows it is asked for, which are only those
    whose keys tie. Of rows with one identity, that with the least bytes stays, so that the order
    of arrival leaves no trace.
    """
    order = np.lexsort(keys[::-1])
    ties_previous = np.zeros(len(order), bool)
    ties_previous[1:] = np.logical_and.reduce([np.diff(key[order]) == 0 for key in keys])
    places = np.flatnonzero(ties_previous | np.roll(ties_previous, -1))
    if not len(places):
        return order

    rows = order[places]
    groups = np.cumsum(~ties_previous[places])
    ranked = sorted(zip(groups.tolist(), contents(rows), rows.tolist(), strict=True))
    order[places] = [row for _, _, row in ranked]
    seen = [(group, identity) for group, (identity, _), _ in ranked]
    return np.delete(order, [places[i] for i in range(1, len(seen)) if seen[i] == seen[i - 1]])
