"""The columnar steps in a bare loop: no engine, no checks, no promise kept. Our limit."""

import polars as pl
import ptars
import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.contenders.by_event import WINDOW_SECONDS, new_file
from benchmarks.contenders.job import Job, held_batches
from schemas.flight_log_pb2 import FlightLogEvent

_EMPTY_VARIANTS = ["arm_request", "disarm_request", "land_request"]


def from_memory(job: Job) -> None:
    descriptor = FlightLogEvent.DESCRIPTOR
    config = ptars.PtarsConfig(timestamp_unit="us", enum_repr="string")
    decoder = ptars.HandlerPool([descriptor.file], config).get_for_message(descriptor)
    messages = pa.concat_batches([batch.columns for batch in held_batches(job.source)])

    decoded = decoder.array_to_record_batch(messages["data"]).drop_columns(_EMPTY_VARIANTS)
    events = (
        pl.DataFrame(decoded)
        .with_columns(uav_id=pl.Series(messages["topic"]).str.strip_prefix("flightlog-"))
        .sort("uav_id", "time", "sequence")
    )
    is_new = pl.any_horizontal(pl.col(c).ne_missing(pl.col(c).shift()) for c in ("uav_id", "time"))
    events = events.filter(is_new).with_columns(
        window=pl.col("time").dt.epoch("s") // WINDOW_SECONDS
    )
    windows = events.partition_by("uav_id", "window", as_dict=True)
    for (uav_id, window), rows in windows.items():
        path = new_file(job.output, "parquet", uav_id, f"{window}.parquet")
        pq.write_table(rows.to_arrow(), path, compression="zstd", use_dictionary=False)
        for (flight,), own in rows.partition_by("flight_id", as_dict=True).items():
            own.write_ndjson(new_file(job.output, "json", flight, uav_id, f"{window}.jsonl"))
