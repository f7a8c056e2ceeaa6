"""Keeps tests and benchmarks, and the processes they start, away from Google and its metadata."""

import ipaddress
import os
import sys

NOWHERE = "127.0.0.1:1"


def go_offline():
    os.environ.update(
        NO_GCE_CHECK="true",
        GCE_METADATA_HOST=NOWHERE,
        GCE_METADATA_ROOT=NOWHERE,
        GCE_METADATA_IP=NOWHERE,
        CLOUDSDK_CONFIG=os.devnull,
    )
    os.environ.pop("GOOGLE_APPLICATION_CREDENTIALS", None)
    os.environ.setdefault("PUBSUB_EMULATOR_HOST", NOWHERE)
    os.environ.setdefault("STORAGE_EMULATOR_HOST", f"http://{NOWHERE}")
    os.environ.setdefault("BIGQUERY_EMULATOR_HOST", f"http://{NOWHERE}")
    sys.addaudithook(_refuse_other_hosts)


def _refuse_other_hosts(event, arguments):
    if event == "socket.getaddrinfo":
        host = arguments[0]
    elif event == "socket.connect" and isinstance(arguments[1], tuple):
        host = arguments[1][0]
    else:
        return
    if not _is_loopback(host):
        raise AssertionError(f"a test tried to reach {host}")


def _is_loopback(host):
    try:
        return host in (None, "localhost") or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False
