"""Ctrl-C and SIGTERM as a request to finish."""

import math
import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from uncrew.errors import UncrewError

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


@contextmanager
def failing_on_signal() -> Iterator[None]:
    """For a batch, which must not pass for complete when it was cut short."""
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        raise UncrewError(
            "stopped before the end of the input; run it again, and nothing is stored twice"
        ) from None
    finally:
        signal.signal(signal.SIGTERM, before)


def stop_on_signal() -> threading.Event:
    """Returns an event that the first signal sets. A second one ends the process at once."""
    stop = threading.Event()
    first = math.inf

    def handle(number: int, _frame: FrameType | None) -> None:
        nonlocal first
        # One Ctrl-C can come twice: from the terminal, and passed on by a parent.
        if time.monotonic() > first + 1:
            os._exit(128 + number)
        first = min(first, time.monotonic())
        # The interrupted thread may hold the event's lock, so another one sets it.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    return stop
