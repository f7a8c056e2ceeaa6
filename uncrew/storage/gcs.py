"""A Cloud Storage bucket, or a prefix in one, as a `Store`."""

import io
import os
import re
from collections.abc import Callable
from contextlib import suppress
from typing import TYPE_CHECKING, BinaryIO

from google.api_core.exceptions import PreconditionFailed
from google.cloud.storage import Blob

from uncrew.errors import NotFoundError, UsageError
from uncrew.storage.base import Content, Entry
from uncrew.storage.gcs_client import T, Timeouts, connect

if TYPE_CHECKING:
    from _typeshed import WriteableBuffer

_URL = re.compile(r"gs://([a-z0-9][a-z0-9._-]{1,220}[a-z0-9])(?:/([^\r\n]*))?")
_POLICY = re.compile("constraint|policy", re.IGNORECASE)
_READ_AHEAD_BYTES = 4 << 20
_UPLOAD_CHUNK_BYTES = 16 << 20
_LISTED_FIELDS = "items(name,size),prefixes,nextPageToken"


class GcsStore:
    """Holds only names, so it pickles. `Connection.call` retries, so the library must not."""

    def __init__(self, url: str) -> None:
        if not (match := _URL.fullmatch(url)):
            raise UsageError(f"{url!r} is not gs://bucket/prefix with a valid bucket name")
        self._bucket = match[1]
        self._root = "".join(f"{folder}/" for folder in (match[2] or "").split("/") if folder)

    @property
    def url(self) -> str:
        return f"gs://{self._bucket}/{self._root}".rstrip("/")

    def files(self, prefix: str = "") -> list[Entry]:
        entries, _ = self._list(prefix, delimiter=None)
        # The console makes an empty object for each folder that it creates.
        return sorted(entry for entry in entries if entry.name and not entry.name.endswith("/"))

    def folders(self, folder: str) -> list[str]:
        prefix = folder.rstrip("/") + "/" if folder else ""
        _, prefixes = self._list(prefix, delimiter="/")
        return sorted({name[len(self._root + prefix) : -1] for name in prefixes} - {""})

    def read(self, name: str) -> bytes:
        def download(blob: Blob, timeout: Timeouts) -> bytes:
            return bytes(blob.download_as_bytes(raw_download=True, timeout=timeout, retry=None))

        return self._call("get", name, download)

    def open(self, name: str) -> BinaryIO:
        def describe(blob: Blob, timeout: Timeouts) -> tuple[int, int]:
            blob.reload(timeout=timeout, retry=None)
            return blob.size, blob.generation

        size, generation = self._call("get", name, describe)

        def fetch(start: int, stop: int) -> bytes:
            def download(blob: Blob, timeout: Timeouts) -> bytes:
                # Naming the generation keeps a reader from mixing two versions of an object.
                version = blob.bucket.blob(blob.name, generation=generation)
                content: bytes = version.download_as_bytes(
                    start=start,
                    end=stop - 1,
                    raw_download=True,
                    checksum=None,  # the server knows only that of the whole object
                    timeout=timeout,
                    retry=None,
                )
                return content

            return self._call("get", name, download)

        return io.BufferedReader(_RangeReader(fetch, size), _READ_AHEAD_BYTES)

    def create(self, name: str, content: Content) -> bool:
        """Also returns False when a first try landed unheard and its retry found the name taken."""
        return self._upload(name, io.BytesIO(content), if_generation_match=0)

    def replace(self, name: str, content: Content) -> None:
        self.upload(name, io.BytesIO(content))

    def upload(self, name: str, file: BinaryIO) -> None:
        """Like `replace`, from a file that need not fit in memory."""
        self._upload(name, file, if_generation_match=None)

    def delete(self, name: str) -> None:
        with suppress(NotFoundError):
            self._call("delete", name, lambda blob, t: blob.delete(timeout=t, retry=None))

    def _upload(self, name: str, file: BinaryIO, if_generation_match: int | None) -> bool:
        size = file.seek(0, os.SEEK_END)

        def upload(blob: Blob, timeout: Timeouts) -> bool:
            blob.chunk_size = _UPLOAD_CHUNK_BYTES
            try:
                blob.upload_from_file(
                    file,
                    rewind=True,
                    size=size,
                    if_generation_match=if_generation_match,
                    checksum="crc32c",
                    timeout=timeout,
                    retry=None,
                )
            except PreconditionFailed as error:
                # An organisation's policy answers 412 too, and would make every name look taken.
                if if_generation_match is None or _POLICY.search(error.response.text):
                    raise
                return False
            return True

        return self._call("create", name, upload)

    def _list(self, prefix: str, delimiter: str | None) -> tuple[list[Entry], list[str]]:
        entries: list[Entry] = []
        prefixes: list[str] = []
        token = None

        def next_page(blob: Blob, timeout: Timeouts) -> str | None:
            listing = blob.bucket.list_blobs(
                prefix=self._root + prefix,
                delimiter=delimiter,
                page_token=token,
                fields=_LISTED_FIELDS,
                timeout=timeout,
                retry=None,
            )
            page = next(listing.pages)
            entries.extend(Entry(item.name[len(self._root) :], item.size or 0) for item in page)
            prefixes.extend(page.prefixes)
            return str(listing.next_page_token or "")

        # A page at a time, so that a fault costs one page and each gets the whole deadline.
        while token := self._call("list", prefix, next_page):
            pass
        return entries, prefixes

    def _call(self, verb: str, name: str, request: Callable[[Blob, Timeouts], T]) -> T:
        connection = connect()
        bucket = connection.client.bucket(self._bucket)
        return connection.call(
            lambda timeout: request(bucket.blob(self._root + name), timeout),
            permission=f"storage.objects.{verb}",
            url=f"gs://{self._bucket}/{self._root}{name}",
        )


class _RangeReader(io.RawIOBase):
    def __init__(self, fetch: Callable[[int, int], bytes], size: int) -> None:
        self._fetch = fetch
        self._size = size
        self._position = 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        origin = {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        self._position = max(0, origin + offset)
        return self._position

    def readinto(self, buffer: "WriteableBuffer") -> int:
        view = memoryview(buffer)
        content = self._next(len(view))
        view[: len(content)] = content
        return len(content)

    def readall(self) -> bytes:
        return self._next(self._size)

    def _next(self, size: int) -> bytes:
        stop = min(self._position + size, self._size)
        content = self._fetch(self._position, stop) if stop > self._position else b""
        self._position += len(content)
        return content
