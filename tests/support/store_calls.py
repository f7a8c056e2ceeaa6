"""Records what is asked of folders that serve as stores."""

from contextlib import contextmanager

import pytest

from uncrew.storage.local import LocalStore


@contextmanager
def store_calls():
    """Yields a growing list of each call's method and name."""
    calls = []

    def recording(method):
        real = getattr(LocalStore, method)

        def call(store, name, *content):
            calls.append((method, str(name)))
            return real(store, name, *content)

        return call

    with pytest.MonkeyPatch.context() as patch:
        for method in ("files", "folders", "read", "create"):
            patch.setattr(LocalStore, method, recording(method))
        yield calls


def on_trees(calls):
    """Returns the methods of the calls for window files, sorted."""
    return sorted(method for method, name in calls if name.startswith(("json/", "parquet/")))
