"""What the pipelines need of a file system or an object store."""

from typing import BinaryIO, NamedTuple, Protocol, TypeAlias

import pyarrow as pa

Content: TypeAlias = bytes | memoryview | pa.Buffer

# A read mostly waits, on a disk or on the network.
READS_AT_ONCE = 8


class Entry(NamedTuple):
    name: str
    size: int


class Store(Protocol):
    """Files under one root. Names are relative to it and use `/`.

    A missing file raises `NotFoundError`, a transient fault `UnavailableError`, and a refusal
    `UncrewError`. A store can be pickled, and used from many threads.
    """

    @property
    def url(self) -> str:
        """The root's canonical path or URL."""

    def files(self, prefix: str = "") -> list[Entry]:
        """Lists, by name, the files at any depth whose name starts with `prefix`."""

    def folders(self, folder: str) -> list[str]:
        """Lists, by name, the last components of the folders directly in `folder`."""

    def read(self, name: str) -> bytes: ...

    def open(self, name: str) -> BinaryIO:
        """Opens a file for reading and seeking."""

    def create(self, name: str, content: Content) -> bool:
        """Writes a file durably, whole or not at all. Returns False if the name is taken."""

    def replace(self, name: str, content: Content) -> None:
        """Like `create`, but overwrites a file of that name."""

    def delete(self, name: str) -> None:
        """Removes a file, if it is there."""
