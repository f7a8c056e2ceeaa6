"""The broker, and a cable to it that can be cut or stalled in the middle of a call."""

import socket
import threading
from contextlib import contextmanager, suppress
from types import SimpleNamespace

import pytest

from tests.support.pubsub_faults import faulty_broker
from uncrew.broker import resources
from uncrew.pubsub.clients import endpoint

# A killed reader's messages would otherwise stay away for half a minute.
_ACK_DEADLINE_SECONDS = 3


@contextmanager
def network():
    """Points this process straight at the broker. The pipelines go through `cable`."""
    backlogs = []

    class ImpatientBacklog(resources.Backlog):
        def __init__(self, **settings):
            super().__init__(**settings)
            backlogs.append(self)

        def lease(self, allowance, seconds):
            return super().lease(allowance, min(seconds, _ACK_DEADLINE_SECONDS))

    def unacked():
        return sum(len(backlog.unacked) for backlog in backlogs)

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(resources, "Backlog", ImpatientBacklog)
        with faulty_broker(patch) as faults, socket.create_server(("127.0.0.1", 0)) as listener:
            yield SimpleNamespace(faults=faults, unacked=unacked, cable=Cable(listener, endpoint()))


class Cable:
    def __init__(self, listener, target):
        self.address = f"127.0.0.1:{listener.getsockname()[1]}"
        self._port = int(target.rpartition(":")[2])
        self._ends = set()
        self._is_cut = False
        self._flows = threading.Event()
        self._flows.set()
        threading.Thread(target=self._accept, args=(listener,), daemon=True).start()

    def cut(self):
        self._is_cut = True
        for end in list(self._ends):
            _shut(end)

    def stall(self):
        self._flows.clear()

    def mend(self):
        self._is_cut = False
        self._flows.set()

    def _accept(self, listener):
        with suppress(OSError):  # closed, at the end of the run
            while True:
                near, _ = listener.accept()
                threading.Thread(target=self._connect, args=(near,), daemon=True).start()

    def _connect(self, near):
        with suppress(OSError), near, socket.create_connection(("127.0.0.1", self._port)) as far:
            if self._is_cut:
                return
            self._ends.add(near)
            back = threading.Thread(target=self._carry, args=(far, near), daemon=True)
            back.start()
            self._carry(near, far)
            back.join()
            self._ends.discard(near)

    def _carry(self, source, sink):
        with suppress(OSError):
            sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            while chunk := source.recv(1 << 18):
                self._flows.wait()
                sink.sendall(chunk)
        _shut(source)
        _shut(sink)


def _shut(end):
    with suppress(OSError):
        end.shutdown(socket.SHUT_RDWR)
