import random

import pytest

from tests.integration.gcs import fake_gcs, new_bucket
from tests.support.store_suite import StoreSuite
from uncrew.errors import UncrewError
from uncrew.storage import open_store

pytestmark = pytest.mark.integration


@pytest.fixture(scope="module", autouse=True)
def emulator():
    with fake_gcs():
        yield


@pytest.fixture
def store():
    return open_store(f"{new_bucket()}/some/prefix")


class TestGcsStore(StoreSuite):
    pass


def test_a_file_too_large_for_one_request_is_created_only_once(store):
    content = random.Random(0).randbytes(20_000_000)
    assert store.create("big", content)
    assert not store.create("big", content[::-1])
    assert store.read("big") == content


def test_a_missing_bucket_is_named():
    store = open_store("gs://no-such-bucket/archive")
    for call in (store.files, lambda: store.create("a", b"1")):
        with pytest.raises(UncrewError, match="the bucket gs://no-such-bucket does not exist"):
            call()
