"""Ctrl-C and SIGTERM as a request to finish."""

import signal
import threading
from types import FrameType

_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def stop_on_signal() -> threading.Event:
    """Returns an event that the first signal sets. A second one ends the process at once."""
    stop = threading.Event()

    def handle(_number: int, _frame: FrameType | None) -> None:
        for number in _SIGNALS:
            signal.signal(number, signal.SIG_DFL)
        # The interrupted thread may hold the event's lock, so another one sets it.
        threading.Thread(target=stop.set).start()

    for number in _SIGNALS:
        signal.signal(number, handle)
    return stop
