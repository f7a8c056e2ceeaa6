"""The formats of `uncrew read`. Each is written a batch at a time, in constant memory."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import BinaryIO

import pyarrow as pa

from uncrew.analytics.columns import coordinates
from uncrew.analytics.fixes import is_on_earth
from uncrew.events.buffers import joined_bytes
from uncrew.events.json_writing import to_lines
from uncrew.events.mapping import Role
from uncrew.events.restoring import to_payloads
from uncrew.events.schema import EventSchema
from uncrew.export.csv import write_csv
from uncrew.export.kml import write_kml
from uncrew.export.parquet import event_writer

Batches = Iterable[pa.RecordBatch]


@dataclass(frozen=True)
class Format:
    write: Callable[[Batches, EventSchema, BinaryIO], None]
    is_binary: bool = False
    roles: tuple[Role, ...] = ()


def _jsonl(batches: Batches, schema: EventSchema, out: BinaryIO) -> None:
    for rows in batches:
        out.write(joined_bytes(to_lines(rows, schema)))


def _csv(batches: Batches, schema: EventSchema, out: BinaryIO) -> None:
    write_csv(batches, schema.row_schema, out)


def _parquet(batches: Batches, schema: EventSchema, out: BinaryIO) -> None:
    file = event_writer(
        sink := _DetachableSink(out), schema, schema.row_schema, sorted_by=("time",)
    )
    try:
        for rows in batches:
            file.add(rows)
        file.close()
    finally:
        sink.out = None


def _protobuf(batches: Batches, schema: EventSchema, out: BinaryIO) -> None:
    for rows in batches:
        out.writelines(_varint(len(payload)) + payload for payload in to_payloads(rows, schema))


def _geojson(batches: Batches, schema: EventSchema, out: BinaryIO) -> None:
    """A feature for each event. Points are 2D, since GeoJSON heights must be ellipsoidal."""
    out.write(b'{"type":"FeatureCollection","features":[')
    comma = ""
    for rows in batches:
        latitude, longitude = coordinates(rows, schema.mapping)
        places = zip(longitude.tolist(), latitude.tolist(), strict=True)
        lines = to_lines(rows, schema).to_pylist()
        for line, place, known in zip(lines, places, is_on_earth(latitude, longitude), strict=True):
            shape = f'{{"type":"Point","coordinates":{list(place)}}}' if known else "null"
            feature = f'{{"type":"Feature","geometry":{shape},"properties":{line[:-1]}}}'
            out.write(f"{comma}\n{feature}".encode())
            comma = ","
    out.write(b"\n]}\n")


def _varint(number: int) -> bytes:
    low, rest = number & 0x7F, number >> 7
    return bytes([low | 0x80]) + _varint(rest) if rest else bytes([low])


@dataclass
class _DetachableSink:
    """Detached after an error, or `ParquetWriter` would add a footer to the incomplete file."""

    out: BinaryIO | None
    closed = False

    def write(self, content: bytes) -> None:
        if self.out:
            self.out.write(content)


FORMATS = {
    "jsonl": Format(_jsonl),
    "csv": Format(_csv),
    "parquet": Format(_parquet, is_binary=True),
    "geojson": Format(_geojson, roles=(Role.LATITUDE, Role.LONGITUDE)),
    "kml": Format(write_kml, roles=(Role.LATITUDE, Role.LONGITUDE, Role.ALTITUDE)),
    "protobuf": Format(_protobuf, is_binary=True),
}
