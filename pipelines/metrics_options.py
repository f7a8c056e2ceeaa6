"""The options with which a local stream serves its metrics."""

from argparse import Namespace

from pipelines.options import OptionParser, port_number
from pipelines.runners.options import Launch

Address = tuple[str, int]


def add_metrics_options(parser: OptionParser) -> None:
    parser.option(
        "metrics_port",
        "serve /metrics for Prometheus, and /health; 0 takes a free port",
        parse=port_number,
        metavar="PORT",
        template=False,
    )
    parser.option(
        "metrics_host",
        "the address to serve them on",
        default="127.0.0.1",
        metavar="HOST",
        template=False,
    )


def metrics_address(
    parser: OptionParser, values: Namespace, launch: Launch, *, is_stream: bool = True
) -> Address | None:
    if values.metrics_port is None:
        return None
    parser.require(is_stream, "--metrics_port is for a stream, and this run is a batch")
    parser.require(
        launch.is_local,
        "--metrics_port is for the local runner; Dataflow and Flink report the metrics themselves",
    )
    return values.metrics_host, values.metrics_port
