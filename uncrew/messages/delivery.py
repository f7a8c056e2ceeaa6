"""What a source hands to a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from uncrew.messages.message import MessageBatch
from uncrew.messages.rejects import Reject

_ENOUGH_BYTES = 4 * 2**20


@dataclass(frozen=True)
class Delivery:
    """Messages on their way into a pipeline.

    Attributes:
        messages: A batch, which may be empty.
        unreadable: The records of a file that are no messages.
        segment: The id of the journal segment that holds the messages. Files have none.
    """

    messages: MessageBatch
    unreadable: tuple[Reject, ...] = ()
    segment: str = ""


def deliveries_of(items: Iterable[MessageBatch | Reject]) -> Iterator[Delivery]:
    """Bundles what files give, so that neither a bad line nor a small file is an element."""
    batches: list[MessageBatch] = []
    unreadable: list[Reject] = []
    size = 0
    for item in items:
        if isinstance(item, Reject):
            unreadable.append(item)
            size += len(item.message.data) + len(item.detail)
        else:
            batches.append(item)
            size += item.columns.nbytes
        if size >= _ENOUGH_BYTES:
            yield Delivery(MessageBatch.concat(batches), tuple(unreadable))
            batches, unreadable, size = [], [], 0
    if batches or unreadable:
        yield Delivery(MessageBatch.concat(batches), tuple(unreadable))
