"""What a source hands to a pipeline."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from uncrew.messages.message import MessageBatch
from uncrew.messages.rejects import Reject

_UNREADABLE_AT_ONCE, _UNREADABLE_BYTES_AT_ONCE = 10_000, 16 * 2**20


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
    """Bundles what a file gives, so that a file full of bad lines is not an element a line."""
    unreadable: list[Reject] = []
    size = 0
    for item in items:
        if isinstance(item, Reject):
            unreadable.append(item)
            size += len(item.message.data)
            if len(unreadable) < _UNREADABLE_AT_ONCE and size < _UNREADABLE_BYTES_AT_ONCE:
                continue
        yield Delivery(MessageBatch.of([]) if isinstance(item, Reject) else item, tuple(unreadable))
        unreadable, size = [], 0
    if unreadable:
        yield Delivery(MessageBatch.of([]), tuple(unreadable))
