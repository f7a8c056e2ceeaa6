"""Reads a shared topic with the runner's own Pub/Sub source, which scales past one puller."""

import time
from collections.abc import Iterator
from typing import Any

import apache_beam as beam
from apache_beam.io.gcp.pubsub import PubsubMessage, ReadFromPubSub
from apache_beam.transforms.window import GlobalWindows
from apache_beam.utils.timestamp import MIN_TIMESTAMP

from transforms.reader_steps import to_timestamp
from uncrew.archive.journal import Journal, Segment
from uncrew.messages.delivery import Delivery
from uncrew.messages.message import Message, MessageBatch
from uncrew.pubsub.puller import BATCH_BYTES, BATCH_MESSAGES
from uncrew.retries import patiently
from uncrew.times import to_nanos


class ReadSharedTopic(beam.PTransform[Any, Any]):
    """Gives `Delivery`s, stamped with their arrival.

    Dataflow acknowledges once the first stage has committed, so that stage journals.
    """

    def __init__(self, subscription: str, journal: Journal) -> None:
        super().__init__()
        self._subscription = subscription
        self._journal = journal

    def expand(self, begin: Any) -> Any:
        return (
            begin
            | "Read" >> ReadFromPubSub(subscription=self._subscription, with_attributes=True)
            | "Journal" >> beam.ParDo(JournalBundle(self._journal)).with_output_types(Delivery)
        )


class JournalBundle(beam.DoFn):
    """Journals each bundle of messages as a segment, or as several if it is large."""

    def __init__(self, journal: Journal) -> None:
        self._journal = journal

    def start_bundle(self) -> None:
        self._messages: list[Message] = []
        self._bytes = 0
        self._latest = MIN_TIMESTAMP

    def process(
        self, element: PubsubMessage, timestamp: Any = beam.DoFn.TimestampParam
    ) -> Iterator[Any]:
        published = element.publish_time
        self._messages.append(
            Message(
                topic="",
                data=element.data or b"",
                attributes=dict(element.attributes or {}),
                ordering_key=element.ordering_key or "",
                message_id=element.message_id or "",
                publish_micros=to_nanos(published) // 1000 if published else None,
            )
        )
        self._bytes += len(element.data or b"")
        self._latest = max(self._latest, timestamp)
        if len(self._messages) >= BATCH_MESSAGES or self._bytes >= BATCH_BYTES:
            yield from self.finish_bundle()

    def finish_bundle(self) -> Iterator[Any]:
        if not self._messages:
            return
        batch, segment = MessageBatch.of(self._messages), Segment.new(time.time(), shard=0)
        patiently(self._journal.append, segment, batch)
        # A message may be behind the watermark, which follows publish times. The clock never is.
        arrival = max(self._latest, to_timestamp(time.time()))
        self.start_bundle()
        yield GlobalWindows.windowed_value(Delivery(batch, segment=segment.id), arrival)
