"""Runs a real `uncrew` command with a saboteur in its process, who takes orders from the storm.

The product has no switches for any of this: its store is wrapped from outside.
"""

import os
import resource
import signal
import sys
import tempfile
import threading
from random import Random

from pipelines import cli
from tests.support.clock import step_back
from tests.support.offline import go_offline
from uncrew.errors import DeniedError, UnavailableError
from uncrew.pubsub.clients import open_channel
from uncrew.pubsub.read.acks import Acknowledger
from uncrew.pubsub.read.puller import Puller
from uncrew.pubsub.read.responses import decode_responses
from uncrew.storage.local import LocalStore

SAYS = "saboteur: "

_STEPS = {
    ("create", "state/pending/"): "mark",
    ("create", "raw/"): "journal",
    ("create", "parquet/"): "parquet",
    ("create", "json/"): "json",
    ("create", "rejected/"): "reject",
    ("delete", "state/pending/"): "settle",
    ("replace", "state/readers/"): "heartbeat",
    ("create", "pending-"): "append",
    ("delete", "pending-"): "forget",
}
# A write is cut off for real at this size, by the kernel, in DuckDB too.
_FREE_BYTES = 200


def run(arguments, orders, output, *, seed, pubsub_host, scratch, ack_first):
    """Is the whole life of a child process."""
    os.dup2(output.fileno(), 1)
    os.dup2(output.fileno(), 2)
    os.environ["PUBSUB_EMULATOR_HOST"] = pubsub_host
    go_offline()
    tempfile.tempdir = scratch
    saboteur = _Saboteur(seed)
    saboteur.infiltrate()
    threading.Thread(target=saboteur.obey, args=(orders,), daemon=True).start()
    if ack_first:
        _ack_before_storing()
    sys.exit(cli.main(arguments))


class _Saboteur:
    def __init__(self, seed):
        self._random = Random(seed)
        self._failure_rate = 0.0
        self._fatal_point = self._refused = None
        self._passes_left = 0
        self._has_worked = False

    def infiltrate(self):
        for method in ("create", "replace", "delete"):
            setattr(LocalStore, method, self._wrapped(method, getattr(LocalStore, method)))
        sync = os.fsync

        def fsync(descriptor):
            self._reach("inside a write")
            sync(descriptor)

        os.fsync = fsync

    def obey(self, orders):
        try:
            while True:
                order, *arguments = orders.recv()
                getattr(self, order)(*arguments)
        except (EOFError, ConnectionError):  # the storm is gone
            os._exit(1)

    def die_at(self, point, passes):
        self._passes_left, self._fatal_point = passes, point

    def fail_writes(self, rate):
        self._failure_rate = rate

    def refuse_writes(self, folder):
        self._refused = folder

    def step_clock(self, seconds):
        step_back(seconds)

    def fill_disk(self, is_full):
        _, hard = resource.getrlimit(resource.RLIMIT_FSIZE)
        resource.setrlimit(resource.RLIMIT_FSIZE, (_FREE_BYTES if is_full else hard, hard))

    def _wrapped(self, method, write):
        def wrapper(store, name, *content):
            steps = (s for (m, top), s in _STEPS.items() if m == method and name.startswith(top))
            if (step := next(steps, None)) is None:
                return write(store, name, *content)
            if not self._has_worked and step != "heartbeat":
                self._has_worked = True
                _say("working")
            self._pass("before", step)
            if self._refused and self._refused in name:
                _say("writes refused for one drone")
                raise DeniedError(f"sabotaged {name}")
            try:
                result = write(store, name, *content)
            except UnavailableError:
                _say("writes cut off by a full disk")
                raise
            self._pass("after", step)
            return result

        return wrapper

    def _pass(self, side, step):
        self._reach(f"{side} {step}")
        if self._random.random() < self._failure_rate:
            _say(f"writes failed {side} landing")
            raise UnavailableError(f"sabotaged {side} {step}")

    def _reach(self, point):
        if point == self._fatal_point and self._has_worked:
            self._passes_left -= 1
            if self._passes_left < 0:
                os.kill(os.getpid(), signal.SIGKILL)


def _say(text):
    os.write(2, f"{SAYS}{text}\n".encode())


def _ack_before_storing():
    """The mistake that the harness must be able to find."""
    take, acks = Puller.take, Acknowledger(open_channel())

    def take_and_ack(puller):
        if taken := take(puller):
            acks.ack(decode_responses(taken).ack_ids)
            acks.wait(5)
        return taken

    Puller.take = take_and_ack
