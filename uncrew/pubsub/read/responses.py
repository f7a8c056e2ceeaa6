"""Pub/Sub's answers to pulls, turned into columns without a Python object for each message."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, NamedTuple

import numpy as np
import ptars
import pyarrow as pa
from google.pubsub_v1.types import PullResponse

from uncrew.messages.message import MessageBatch


@dataclass(frozen=True)
class Pulled:
    """One answer: `content` is a serialized `PullResponse` with `count` messages."""

    subscription: str
    topic: str
    content: bytes
    count: int
    arrival: float


class Received(NamedTuple):
    """`ack_ids` are by subscription."""

    messages: MessageBatch
    ack_ids: Mapping[str, Sequence[str]]
    arrival: float


def decode_responses(responses: Sequence[Pulled]) -> Received:
    lists = _decoder().list_to_record_batch([pulled.content for pulled in responses])
    received = lists["received_messages"]
    ack_ids: dict[str, list[str]] = {}
    for pulled, own in zip(responses, received, strict=True):
        ack_ids.setdefault(pulled.subscription, []).extend(own.values.field("ack_id").to_pylist())

    topics = pa.array([pulled.topic for pulled in responses], pa.string())
    owners = np.repeat(np.arange(len(responses)), [pulled.count for pulled in responses])
    field = received.flatten().field("message").field
    messages = MessageBatch.from_columns(
        topics.take(owners),
        *map(field, ("data", "attributes", "ordering_key", "message_id")),
        field("publish_time").cast(pa.int64()).fill_null(0).to_numpy() // 1000,
    )
    return Received(messages, ack_ids, responses[0].arrival)


@cache
def _decoder() -> Any:
    response = PullResponse.pb().DESCRIPTOR
    return ptars.HandlerPool([response.file]).get_for_message(response)
