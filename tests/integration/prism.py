"""Prism, Beam's portable runner, built from source so that Beam downloads nothing.

Prism has no option for its address, so while a test runs it listens on every interface. To keep it
off the network, run the tests in a namespace of their own, as docs/deploying.md shows.
"""

from contextlib import contextmanager

import pytest

from tests.integration.tools import free_port, go_program, serving

_PROGRAM = ("github.com/apache/beam/sdks/v2/go/cmd/prism", "v2.78.0")


@contextmanager
def prism():
    """Yields the options that run a pipeline on a fresh Prism, with the command as its worker."""
    port = free_port()
    with serving([go_program(*_PROGRAM), "-job_port", port, "-serve_http=false"], port):
        yield ("--runner=PrismRunner", f"--job_endpoint=127.0.0.1:{port}")


@pytest.fixture
def on_prism():
    with prism() as options:
        yield options
