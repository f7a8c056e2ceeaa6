"""Beam's FnApiRunner, on one core or on all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers

from pipelines.loopback import serving_on_loopback


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@contextmanager
def local_batch_runner(options: PipelineOptions, processes: int) -> Iterator[FnApiRunner]:
    """Uses so many worker processes, unless the user has set Beam's own options for that."""
    direct = options.view_as(DirectOptions)
    if processes > 1 and (direct.direct_num_workers, direct.direct_running_mode) == (
        1,
        "in_memory",
    ):
        direct.direct_num_workers, direct.direct_running_mode = processes, "multi_processing"
    with serving_on_loopback(worker_handlers):
        yield FnApiRunner()
