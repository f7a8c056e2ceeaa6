import errno
import os
import resource
import signal
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context

import pytest

from tests.support.store_suite import StoreSuite
from uncrew.errors import UnavailableError, UncrewError, UsageError
from uncrew.storage import open_store


@pytest.fixture
def store(tmp_path):
    return open_store(str(tmp_path))


class TestLocalStore(StoreSuite):
    pass


@contextmanager
def no_room_past(size):
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)
        signal.signal(signal.SIGXFSZ, handler)


def everything_in(folder):
    return {str(p.relative_to(folder)): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.mark.parametrize("size", [2000, 1_000_000], ids=["on flushing", "on writing"])
def test_a_write_without_room_leaves_nothing_and_can_be_retried(store, tmp_path, size):
    store.create("old", b"old")
    for write, name in [(store.create, "new"), (store.replace, "old")]:
        with pytest.raises(UnavailableError, match=f"cannot write .*{name}"), no_room_past(1000):
            write(name, bytes(size))
    assert everything_in(tmp_path) == {"old": b"old"}
    assert store.create("new", bytes(size))


def test_a_full_disk_that_shows_only_on_syncing_publishes_nothing(store, tmp_path, monkeypatch):
    def full(_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    store.create("old", b"old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(UnavailableError, match="No space left"):
        store.create("new", b"1")
    assert everything_in(tmp_path) == {"old": b"old"}


def test_old_leftovers_are_swept_and_none_is_ever_listed(store, tmp_path):
    staging = tmp_path / "state/tmp"
    staging.mkdir(parents=True)
    abandoned, in_use, foreign = (staging / f".{n}.tmp" for n in ("a" * 32, "b" * 32, "mine"))
    for path in (abandoned, in_use, foreign):
        path.write_bytes(b"half")
    for path in (abandoned, foreign):
        os.utime(path, (time.time() - 7200,) * 2)
    store.create("a", b"1")
    assert set(staging.iterdir()) == {in_use, foreign}
    assert [entry.name for entry in store.files()] == ["a", "state/tmp/.mine.tmp"]


def test_of_racing_processes_one_wins_each_name(store):
    names = [f"deep/{n // 4}/file" for n in range(80)]
    contents = [b"%d" % n for n in range(80)]
    with ProcessPoolExecutor(2, get_context("spawn")) as pool:
        won = list(pool.map(store.create, names, contents))
    winners = [(name, content) for name, content, w in zip(names, contents, won, strict=True) if w]
    assert winners == [(name, store.read(name)) for name in dict.fromkeys(names)]


def test_every_spelling_of_a_folder_is_one_store(tmp_path, monkeypatch):
    (tmp_path / "link").symlink_to(tmp_path / "real")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    spellings = ("real", "./real/", "link", "~/real", "other/../real")
    assert {open_store(spelling).url for spelling in spellings} == {str(tmp_path / "real")}


def test_a_root_that_cannot_be_a_folder_is_explained(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "circle").symlink_to(tmp_path / "circle")
    with pytest.raises(UncrewError, match="file is a file, not a folder"):
        open_store(str(tmp_path / "file")).create("a", b"")
    with pytest.raises(UncrewError, match="cannot write"):
        open_store(str(tmp_path / "circle")).create("a", b"")


@pytest.mark.parametrize("location", ["", "s3://bucket", "gs://", "gs://Upper/a", "gs://a b/c"])
def test_what_is_no_location_is_refused(location):
    with pytest.raises(UsageError):
        open_store(location)
