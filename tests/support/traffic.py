"""One scenario for the traffic pipeline, on whichever runner."""

import json
import time

from schemas.flight_log_pb2 import FlightLogEvent
from tests.support import pubsub
from tests.support.commands import eventually, running
from tests.support.events import message


def fix(uav, flight, latitude=47.0, ago=0):
    event = FlightLogEvent(flight_id=flight)
    event.time.FromNanoseconds(time.time_ns() - ago * 10**9)
    event.position_6dof.position.latitude = event.position_6dof.position.longitude = latitude
    return message(event, uav)


def fly_through_traffic(project, folder, *runner):
    """Flies drones at about 10 Hz, checks their reports, and returns the log and their number."""
    mapping = folder / "utm.json"
    mapping.write_text('{"f1": "first"}')
    pubsub.create_subscription(project, "traffic", "utm")
    pubsub.publish(project, [fix("retained", "f0")])
    received = []

    def fly():
        fixes = fix("a", "f1"), fix("a", "f1", 1, ago=30), fix("free", ""), fix("lost", "f2", 0)
        pubsub.publish(project, [*fixes, message(b"\xff")])
        received.extend(pubsub.drain(project, "utm"))
        return [json.loads(one.data) for one in received]

    options = "--project", project, "--output_topic", "traffic", "--utm_flights", mapping
    with running("traffic", *options, "--discovery_interval", "1s", *runner) as traffic:
        eventually(lambda: {"a", "free"} <= {report["uav_id"] for report in fly()})
        mapping.write_text('{"f1": "second"}')
        eventually(lambda: [report["id"] for report in fly()].count("second") >= 2)
        assert traffic.stop() == 0
        output = traffic.output
    reports = fly()

    assert {(one["uav_id"], one["utm_flight_id"]) for one in reports} == {
        ("a", "first"),
        ("a", "second"),
        ("free", None),
    }
    assert {one["current_state"]["position"]["lat"] for one in reports} == {47}
    for uav in ("a", "free"):
        times = [r["current_state"]["timestamp"]["value"] for r in reports if r["uav_id"] == uav]
        assert times == sorted(set(times))
        sent = [one.publish_micros / 1e6 for one in received if one.attributes["uav_id"] == uav]
        # Rounds start a second apart, and the broker may stamp one of them late.
        assert all(b - a > 1 for a, b in zip(sent, sent[2:], strict=False))
        assert sent[-1] - sent[0] > len(sent) - 2
    return output, len(reports)
