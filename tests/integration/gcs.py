"""fake-gcs-server, a Cloud Storage emulator that we did not write."""

import os
import uuid
from contextlib import contextmanager
from unittest import mock

import requests

from tests.integration.tools import free_port, go_program, serving

_PROGRAM = ("github.com/fsouza/fake-gcs-server", "v1.56.1")


@contextmanager
def fake_gcs():
    """Runs the emulator, with STORAGE_EMULATOR_HOST naming it for this process and its children."""
    port = free_port()
    address = f"127.0.0.1:{port}"
    command = [
        go_program(*_PROGRAM),
        *("-scheme", "http", "-host", "127.0.0.1", "-port", port),
        *("-backend", "memory", "-log-level", "error"),
        *("-public-host", address, "-external-url", f"http://{address}"),
    ]
    with (
        serving(command, port),
        mock.patch.dict(os.environ, STORAGE_EMULATOR_HOST=f"http://{address}"),
    ):
        yield


def new_bucket():
    """Makes an empty bucket in the running emulator, and returns its gs:// URL."""
    name = f"test-{uuid.uuid4().hex[:12]}"
    with requests.Session() as session:
        session.trust_env = False
        url = f"{os.environ['STORAGE_EMULATOR_HOST']}/storage/v1/b"
        session.post(url, json={"name": name}, timeout=60).raise_for_status()
    return f"gs://{name}"
