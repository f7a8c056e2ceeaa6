"""Beam's FnApiRunner, on one core or on all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any
from unittest import mock

import grpc
from apache_beam.options.pipeline_options import DirectOptions, PipelineOptions
from apache_beam.runners.portability.fn_api_runner import FnApiRunner, worker_handlers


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
    # Beam would offer its workers' control plane, which runs any code, on every interface.
    loopback_grpc = SimpleNamespace(**{**vars(grpc), "server": _loopback_server})
    with mock.patch.object(worker_handlers, "grpc", loopback_grpc):
        yield FnApiRunner()


def _loopback_server(*args: Any, **kwargs: Any) -> grpc.Server:
    server = grpc.server(*args, **kwargs)
    bind = server.add_insecure_port
    vars(server)["add_insecure_port"] = lambda address: bind(address.replace("[::]", "127.0.0.1"))
    return server
