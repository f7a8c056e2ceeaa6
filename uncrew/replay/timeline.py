"""One flight's events from any number of sources: each once, and in time order where possible."""

from collections import defaultdict, deque
from collections.abc import Iterable
from operator import attrgetter

from uncrew.replay.entries import Entry, Place

_ARMS = {"arm_request": True, "takeoff_request": True, "disarm_request": False}
# About what Python spends on an entry beside its content and identity.
_ENTRY_BYTES = 500
_place = attrgetter("place")


class Timeline:
    """Holds what is added until `release`. What it has released never changes.

    It has no clock and no lock: times are given, in seconds.

    Attributes:
        released: The events in the order in which they were let go.
        news_at: When an event last came that was not known.
        alive_at: The time of the newest event, where that is not in the future.
        published_at: When Pub/Sub last took an event, as far as is known.
        size: About how many bytes the events take.
    """

    def __init__(self) -> None:
        self.released: list[Entry] = []
        self.news_at = self.alive_at = self.published_at = float("-inf")
        self.size = 0
        self._seen: set[Place] = set()
        self._held: list[Entry] = []
        self._arrivals: deque[tuple[float, Place]] = deque()
        self._last_command: Entry | None = None
        self._numbers = defaultdict[str, set[int]](set)
        self._highest = defaultdict[str, int](int)
        self._front: Place | None = None
        self._sorted: list[Entry] = []
        self._is_sorted = True

    def __len__(self) -> int:
        return len(self._seen)

    @property
    def is_disarmed(self) -> bool:
        return self._last_command is not None and not _ARMS[self._last_command.event_type]

    @property
    def missing(self) -> int:
        """How many sequence numbers, below the highest of each service, no event has."""
        return sum(self._highest[name] - len(numbers) for name, numbers in self._numbers.items())

    def add(self, entries: Iterable[Entry], now: float) -> None:
        fresh = []
        for entry in entries:
            if entry.place not in self._seen:
                self._seen.add(entry.place)
                self._note(entry)
                fresh.append(entry)
        if fresh:
            self._held += fresh
            self._arrivals.append((now, max(map(_place, fresh))))
            self.news_at = now

    def release(self, arrived_by: float) -> None:
        """Lets go what had arrived by then, and with it whatever belongs before that."""
        due = []
        while self._arrivals and self._arrivals[0][0] <= arrived_by:
            due.append(self._arrivals.popleft()[1])
        if not due:
            return
        limit = max(due)
        going = sorted((entry for entry in self._held if entry.place <= limit), key=_place)
        self._held = [entry for entry in self._held if entry.place > limit]
        if going and self._front and going[0].place < self._front:
            self._is_sorted = False
        self._front = max(limit, self._front or limit)
        self.released += going

    def beginning(self) -> list[Entry]:
        """Returns the first so many of `released` in time order. All after them are in order too.

        So a new viewer gets in its place what came too late for the others. Viewers share the list.
        """
        if not self._is_sorted:
            self._sorted, self._is_sorted = sorted(self.released, key=_place), True
        return self._sorted

    def _note(self, entry: Entry) -> None:
        self.size += _ENTRY_BYTES + len(entry.content) + len(entry.place.identity.known)
        self.alive_at = max(self.alive_at, min(entry.place.nanos / 1e9, entry.published))
        self.published_at = max(self.published_at, entry.published)
        if (number := entry.place.sequence) > 0:
            self._numbers[entry.service].add(number)
            self._highest[entry.service] = max(self._highest[entry.service], number)
        last = self._last_command
        if entry.event_type in _ARMS and (last is None or entry.place > last.place):
            self._last_command = entry
