"""Runs `uncrew` as a user does: in a process of its own."""

import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

UNCREW = [sys.executable, "-m", "pipelines.cli"]


def uncrew(*arguments, status=0, **popen):
    """Runs a command to its end, and checks its exit status and that it showed no traceback."""
    done = subprocess.run([*UNCREW, *map(str, arguments)], capture_output=True, text=True, **popen)
    assert done.returncode == status, done.stderr
    assert "Traceback" not in done.stderr, done.stderr
    return done


class Running:
    def __init__(self, process, log):
        self.process = process
        self._log = log

    @property
    def output(self):
        """What it has written to stdout and stderr so far."""
        return self._log.read_text()

    def wait_for(self, text):
        def said():
            ended = self.process.poll() is not None
            assert text in self.output or not ended, f"ended without {text!r}:\n{self.output}"
            return text in self.output

        eventually(said)

    def stop(self, how=signal.SIGTERM):
        self.process.send_signal(how)
        return self.process.wait(120)


@contextmanager
def running(*arguments, program=None, **popen):
    """Starts a command in the background, and kills it afterwards if it is still there."""
    with tempfile.NamedTemporaryFile() as log:
        process = subprocess.Popen(
            [*(program or UNCREW), *map(str, arguments)], stdout=log, stderr=log, **popen
        )
        command = Running(process, Path(log.name))
        try:
            yield command
        finally:
            process.kill()
            process.wait()
            print(command.output, file=sys.stderr)  # pytest shows it when the test fails


def eventually(probe, seconds=120):
    """Returns the first true value of `probe`. The limit only turns a hang into a failure."""
    deadline = time.monotonic() + seconds
    while not (value := probe()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.1)
    return value
