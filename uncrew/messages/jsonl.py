"""Messages and rejects as JSON lines."""

import base64

import orjson

from uncrew.messages.message import Message
from uncrew.messages.rejects import Reject
from uncrew.times import format_time


def message_line(message: Message) -> bytes:
    return orjson.dumps(_fields(message), option=orjson.OPT_APPEND_NEWLINE)


def reject_line(reject: Reject) -> bytes:
    fields = _fields(reject.message) | {"reason": reject.reason.value, "detail": reject.detail}
    return orjson.dumps(fields, option=orjson.OPT_APPEND_NEWLINE)


def _fields(message: Message) -> dict[str, object]:
    micros = message.publish_micros
    return {
        "topic": message.topic,
        "data": base64.b64encode(message.data).decode(),
        "attributes": dict(sorted(message.attributes.items())),
        "ordering_key": message.ordering_key,
        "message_id": message.message_id,
        "publish_time": None if micros is None else format_time(micros * 1000),
    }
