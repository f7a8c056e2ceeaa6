"""Message files in Avro."""

import io
from collections.abc import Iterable
from typing import Any, BinaryIO

import fastavro

from schemas.avro import MESSAGE_RECORD
from uncrew.errors import UncrewError
from uncrew.messages.message import Message, MessageBatch
from uncrew.times import to_nanos


def encode_avro(batch: MessageBatch) -> bytes:
    file = io.BytesIO()
    write_avro(file, batch)
    return file.getvalue()


def write_avro(file: BinaryIO, messages: Iterable[Message]) -> None:
    records = (
        {
            "topic": m.topic,
            "data": m.data,
            "attributes": m.attributes,
            "ordering_key": m.ordering_key,
            "message_id": m.message_id,
            "publish_time": m.publish_micros,
        }
        for m in messages
    )
    fastavro.writer(file, MESSAGE_RECORD, records, codec="deflate", codec_compression_level=1)


def decode_avro(content: bytes) -> MessageBatch:
    try:
        return MessageBatch.of(map(_message, fastavro.reader(io.BytesIO(content))))
    except (ValueError, EOFError) as error:
        raise UncrewError(f"damaged Avro: {error}") from error


def _message(record: Any) -> Message:
    time = record.pop("publish_time")
    return Message(**record, publish_micros=time and to_nanos(time) // 1000)
