import re
import signal

from tests.support import pubsub
from tests.support.commands import running, uncrew
from uncrew.messages.message import Message


def test_it_serves_where_it_says_keeps_its_port_and_stops_cleanly(monkeypatch):
    with running("broker", "--port", 0) as broker:
        broker.wait_for("listening")
        port = re.match(r"export PUBSUB_EMULATOR_HOST=127\.0\.0\.1:(\d+)\n", broker.output)[1]
        monkeypatch.setenv("PUBSUB_EMULATOR_HOST", f"127.0.0.1:{port}")
        pubsub.publish("p", [Message("events", b"hello")])
        assert [message.data for message in pubsub.retained("p", "events")] == [b"hello"]

        [said] = uncrew("broker", "--port", port, status=1).stderr.splitlines()
        assert said == f"uncrew broker: cannot listen on 127.0.0.1:{port}: Address already in use"
        assert broker.stop(signal.SIGINT) == 0
        assert len(broker.output.splitlines()) == 2
