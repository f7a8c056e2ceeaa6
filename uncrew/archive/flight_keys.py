"""Turns a `flight_key` into a query, by the flight's row in the daily tables."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from more_itertools import chunked, flatten

from uncrew.errors import UncrewError
from uncrew.storage.base import READS_AT_ONCE, Store

_FLIGHTS = "daily/flights/"
_COLUMNS = ["flight_key", "uav_id", "flight_id", "start_time", "end_time"]


def daily_flight(store: Store, key: str) -> dict[str, Any] | None:
    """Looks in the newest days first."""
    if not key.isascii():
        return None
    names = [entry.name for entry in store.files(_FLIGHTS) if entry.name.endswith(".parquet")]
    with ThreadPoolExecutor(READS_AT_ONCE) as pool:
        for some in chunked(reversed(names), READS_AT_ONCE):
            if found := next(flatten(pool.map(partial(_rows_with, key, store), some)), None):
                return found
    return None


def _rows_with(key: str, store: Store, name: str) -> list[dict[str, Any]]:
    try:
        with store.open(name) as file:
            flights = pq.ParquetFile(file).read(_COLUMNS, use_threads=False)
    except (OSError, pa.ArrowException) as error:
        raise UncrewError(f"{store.url}/{name} is damaged; run `uncrew daily` again") from error
    return list(flights.filter(pc.equal(flights["flight_key"], key)).to_pylist())
