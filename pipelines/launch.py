"""Beam's options, the choice of runner, and running a pipeline to its end."""

import argparse
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn

import apache_beam as beam
from apache_beam.metrics.metric import MetricsFilter
from apache_beam.options.pipeline_options import PipelineOptions, _BeamArgumentParser
from apache_beam.runners.runner import create_runner

from pipelines.local_batch import local_batch_runner
from pipelines.options import OptionParser
from pipelines.plain_errors import plain_errors
from transforms import metrics
from transforms.direct_feed import feeding_until

Build = Callable[[beam.Pipeline], None]

_LOCAL_RUNNERS = ("direct", "bundlebaseddirect", "switchingdirect", "fnapi")


@dataclass(frozen=True)
class Launch:
    """How Beam was asked to run: its arguments, and the two of them that our options depend on."""

    arguments: tuple[str, ...] = ()
    runner: str = "direct"
    project: str | None = None

    @property
    def is_local(self) -> bool:
        return self.runner in _LOCAL_RUNNERS

    @property
    def is_dataflow(self) -> bool:
        return self.runner == "dataflow"


def read_launch(parser: OptionParser, arguments: Sequence[str]) -> Launch:
    """Takes the arguments that are not ours, and adds to `parser` what is wrong with them.

    Beam itself only warns of an option that it does not know.
    """
    beams = _BeamOptions(allow_abbrev=False, add_help=False)
    for group in {group.__name__: group for group in PipelineOptions.__subclasses__()}.values():
        group._add_argparse_args(beams)
    try:
        values, unknown = beams.parse_known_args(arguments)
    except argparse.ArgumentError as error:
        parser.problems.append(str(error))
        return Launch()
    parser.refuse(unknown, also_known=beams._option_string_actions)

    runner = (values.runner or "DirectRunner").rpartition(".")[2].lower().removesuffix("runner")
    launch = Launch(tuple(arguments), runner, values.project)
    if not launch.is_local:
        try:
            create_runner(values.runner)
        except (ValueError, ImportError):
            parser.problems.append(f"--runner: Beam has no runner {values.runner!r}")
    if launch.is_dataflow:
        for name in ("project", "region"):
            parser.require(getattr(values, name), f"--{name} is required on Dataflow")
        has_bucket = values.temp_location or values.staging_location
        parser.require(has_bucket, "--temp_location is required on Dataflow")
    return launch


def run(
    build: Build,
    launch: Launch,
    *,
    streaming: bool,
    stop: threading.Event | None = None,
    processes: int = 1,
) -> Counter[str] | None:
    """Runs a pipeline and returns our counters, or None if it was only submitted.

    A Dataflow job is not waited for, since a Flex Template's launcher must exit.

    Args:
        build: Adds the transforms.
        launch: Beam's options.
        streaming: Whether the input is unbounded.
        stop: Drains a streaming pipeline that runs locally, and cancels one on a portable runner.
        processes: How many worker processes a local batch may use.
    """
    stop = stop or threading.Event()
    counted_before = metrics.in_this_process.copy()
    options = PipelineOptions(list(launch.arguments), streaming=streaming, save_main_session=False)
    with _runner(launch, options, streaming, stop, processes) as runner:
        pipeline = beam.Pipeline(runner, options)
        build(pipeline)
        result = pipeline.run()
        if launch.is_dataflow:
            return None
        if not launch.is_local:
            threading.Thread(target=lambda: stop.wait() and result.cancel(), daemon=True).start()
        result.wait_until_finish()
    if launch.is_local and streaming:
        return metrics.in_this_process - counted_before
    counts = Counter[str]()
    ours = MetricsFilter().with_namespace(metrics.NAMESPACE)
    for counter in result.metrics().query(ours)["counters"]:
        counts[counter.key.metric.name] += counter.result
    return counts


@contextmanager
def _runner(
    launch: Launch, options: PipelineOptions, streaming: bool, stop: threading.Event, processes: int
) -> Iterator[Any]:
    """Names a local runner by its class: plain `DirectRunner` would first download Prism."""
    if not launch.is_local:
        yield None
        return
    with plain_errors():
        if streaming:
            with feeding_until(stop):
                yield "BundleBasedDirectRunner"
        else:
            with local_batch_runner(options, processes) as runner:
                yield runner


class _BeamOptions(_BeamArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise argparse.ArgumentError(None, message)
