"""The journal in `raw/`, which makes a message durable before it is acknowledged.

A segment is pending from before it is written until every message in it is archived or rejected.
The mark comes first, so no segment is ever forgotten, and finding the pending ones costs nothing
however long `raw/` has grown.
"""

import json
import re
import secrets
from dataclasses import asdict, dataclass
from typing import Self

from uncrew.errors import NotFoundError
from uncrew.messages.avro import decode_avro, encode_avro
from uncrew.messages.message import MessageBatch
from uncrew.storage.base import Store
from uncrew.times import NANOS_PER_SECOND, parse_time, to_datetime

_PENDING = "state/pending/"
_HEARTBEATS = "state/readers/"
_SEGMENT = re.compile(r"(\d{8}T\d{6}\.\d{6}Z)-(\d+)-[0-9a-f]+")


@dataclass(frozen=True, order=True)
class Segment:
    """`id` is the time of writing, the shard that wrote it, and a random part."""

    id: str

    @classmethod
    def new(cls, now: float, shard: int) -> Self:
        written = to_datetime(round(now * NANOS_PER_SECOND))
        return cls(f"{written:%Y%m%dT%H%M%S.%fZ}-{shard:03d}-{secrets.token_hex(4)}")

    @property
    def written_at(self) -> float:
        return parse_time(self.id.split("-")[0]) / NANOS_PER_SECOND

    @property
    def shard(self) -> int:
        return int(self.id.split("-")[1])

    @property
    def day_folder(self) -> str:
        return f"date={self.id[:4]}-{self.id[4:6]}-{self.id[6:8]}"

    @property
    def name(self) -> str:
        return f"raw/{self.day_folder}/{self.id}.avro"


@dataclass(frozen=True)
class Heartbeat:
    """What a reader last said of itself. Times and lengths are seconds."""

    pulled_at: float
    window: int
    grace: int


class Journal:
    def __init__(self, store: Store) -> None:
        self._store = store

    def append(self, segment: Segment, batch: MessageBatch) -> None:
        """Is safe to repeat with the same segment and batch."""
        self._store.create(_PENDING + segment.id, b"")
        self._store.create(segment.name, encode_avro(batch))

    def read(self, segment: Segment) -> MessageBatch | None:
        """Returns None if its writer got no further than the mark, and so acknowledged nothing."""
        try:
            return decode_avro(self._store.read(segment.name))
        except NotFoundError:
            return None

    def settle(self, segment: Segment) -> None:
        self._store.delete(_PENDING + segment.id)

    def pending(self) -> list[Segment]:
        """Lists the segments that are not settled, oldest first."""
        ids = (entry.name.removeprefix(_PENDING) for entry in self._store.files(_PENDING))
        return [Segment(one) for one in ids if _SEGMENT.fullmatch(one)]

    def beat(self, shard: int, heartbeat: Heartbeat) -> None:
        self._store.replace(
            f"{_HEARTBEATS}{shard:03d}.json", json.dumps(asdict(heartbeat)).encode()
        )

    def heartbeats(self) -> list[Heartbeat]:
        """Returns the latest of each shard that ever read into this archive."""
        entries = self._store.files(_HEARTBEATS)
        return [Heartbeat(**json.loads(self._store.read(entry.name))) for entry in entries]
