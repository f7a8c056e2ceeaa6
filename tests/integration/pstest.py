"""Google's own fake Pub/Sub, written in Go: a server that we did not write.

    with pstest() as address:
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", address)

A test module that imports `pubsub_host` from here has its `project` fixture on pstest.
test_pstest_conformance.py lists where pstest departs from Pub/Sub. Above all, a seek does
nothing here, so a subscription gets only what is published after it was made.
"""

import shutil
import subprocess
from contextlib import contextmanager
from functools import cache
from pathlib import Path

import pytest

from tests.integration.tools import TOOLS, free_port, serving


@contextmanager
def pstest():
    """Yields the address of a fresh server on 127.0.0.1."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    with serving([_program(), address], port):
        yield address


@pytest.fixture(scope="module")
def pubsub_host():
    with pstest() as address:
        yield address


@cache
def _program():
    if not shutil.which("go"):
        pytest.fail("Go is needed to build pstest", pytrace=False)
    program = TOOLS / "pstest" / "pstest"
    source = Path(__file__).with_name("pstest_server")
    subprocess.run(["go", "build", "-buildvcs=false", "-o", program, "."], cwd=source, check=True)
    return program
