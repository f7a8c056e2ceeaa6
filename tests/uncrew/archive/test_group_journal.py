from concurrent.futures import ThreadPoolExecutor

import pytest

from uncrew.archive.journal.group_commit import GroupJournal
from uncrew.archive.journal.segments import Journal
from uncrew.errors import DeniedError
from uncrew.messages.message import Message, MessageBatch
from uncrew.storage import open_store

# Eight of these fill a group, which then need not wait for its time to pass.
BATCHES = [MessageBatch.of(Message("", b"%d/%d" % (b, n)) for n in range(6250)) for b in range(8)]


def append_together(journal):
    with ThreadPoolExecutor(len(BATCHES)) as pool:
        return [pool.submit(journal.append, batch) for batch in BATCHES]


def test_threads_share_a_segment_and_one_of_them_passes_it_on(tmp_path):
    store = open_store(str(tmp_path))
    results = [each.result() for each in append_together(GroupJournal(store, gather_seconds=120))]
    (delivery,) = filter(None, results)
    (segment,) = Journal(store).pending()
    assert delivery.segment == segment.id
    assert list(Journal(store).read(segment)) == list(delivery.messages)
    assert sorted(m.data for m in delivery.messages) == sorted(m.data for b in BATCHES for m in b)


def test_a_failed_write_fails_every_thread_of_its_group_and_no_later_one(tmp_path, monkeypatch):
    def refuse(*_):
        raise DeniedError("no")

    journal = GroupJournal(open_store(str(tmp_path)), gather_seconds=120)
    with monkeypatch.context() as patch:
        patch.setattr(Journal, "append", refuse)
        for outcome in append_together(journal):
            with pytest.raises(DeniedError):
                outcome.result()
    (delivery,) = filter(None, (each.result() for each in append_together(journal)))
    assert len(delivery.messages) == 50_000
