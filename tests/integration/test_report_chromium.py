"""The report in a real browser, driven over a pipe so that no port is open."""

import itertools
import json
import os
import shutil
import subprocess

import pytest

from tests.support.airspace import apply, change
from tests.support.analytics import HOSTILE, arm, at, box, eastwards, messages
from tests.support.commands import eventually, uncrew
from tests.support.events import store

CHROMIUM = next(
    filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
)
pytestmark = [pytest.mark.integration, pytest.mark.skipif(not CHROMIUM, reason="needs Chromium")]

_FLAGS = (
    "--headless",
    "--no-sandbox",
    "--no-first-run",
    "--disable-gpu",
    "--disable-background-networking",
    "--disable-component-update",
    "--host-resolver-rules=MAP * ~NOTFOUND",
    "--remote-debugging-pipe",
)


class Tab:
    """Speaks the DevTools protocol, whose messages are JSON that ends in a zero byte."""

    def __init__(self, process):
        self.events = []
        self._process, self._ids, self._session = process, itertools.count(1), {}
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", flatten=True, **target)

    def call(self, method, **params):
        request = {"id": next(self._ids), "method": method, "params": params, **self._session}
        os.write(self._process.stdin.fileno(), json.dumps(request).encode() + b"\0")
        while True:
            letters = iter(lambda: self._process.stdout.read(1) or pytest.fail("it ended"), b"\0")
            message = json.loads(b"".join(letters))
            if message.get("id") == request["id"]:
                return message["result"]
            self.events.append(message)

    def ask(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)[
            "result"
        ].get("value")

    def box(self, selector):
        return self.ask(f"document.querySelector({selector!r}).getBoundingClientRect().toJSON()")

    def resize(self, width):
        size = {"width": width, "height": 900, "deviceScaleFactor": 1, "mobile": False}
        self.call("Emulation.setDeviceMetricsOverride", **size)


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    folder = tmp_path_factory.mktemp("report")
    said = at(5, status_text={"text": HOSTILE}, flight=HOSTILE)
    odd = [
        at(
            6, status_text={"text": "failsafe" + "x" * 300}, flight=HOSTILE, origin_service="y" * 99
        ),
        at(7, battery={"voltage": 0}, flight=HOSTILE),
        at(8, position_6dof={"pose": {"roll": -170.5, "pitch": 80.5}}, flight=HOSTILE),
        arm(0, flight=HOSTILE),
    ]
    store(folder, messages([*eastwards(range(101), flight=HOSTILE), said, *odd], "<b>" * 40))
    store(folder, messages(eastwards(range(101), north=90, flight="z" * 99), "w" * 99))
    table, page = folder / "air.duckdb", folder / "report.html"
    apply(str(table), change("insert", "x", 1, geometry=box(250, 750), metadata={"name": HOSTILE}))
    when = ["--uav", "<b>" * 40, "--start", "2026-05-11T09:00:00Z", "--end", "2026-05-12"]
    uncrew("report", "--archive", folder, *when, "--airspace", table, "--output", page)

    # Chromium takes commands on descriptor 3 and answers on 4.
    shell = ["sh", "-c", 'exec "$@" 3<&0 4>&1 >/dev/null 2>&1', "sh"]
    command = [*shell, CHROMIUM, *_FLAGS, f"--user-data-dir={folder / 'profile'}"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            tab = Tab(process)
            for domain in ("Network", "Log", "Runtime"):
                tab.call(f"{domain}.enable")
            tab.resize(1280)
            tab.call("Page.navigate", url=page.as_uri())
            eventually(lambda: tab.ask("document.title && document.readyState == 'complete'"))
            yield tab
        finally:
            process.terminate()


def test_it_loads_nothing_else_and_the_console_is_silent(tab):
    by_kind = [(event["method"], event["params"]) for event in tab.events]
    fetched = [p["request"]["url"] for kind, p in by_kind if kind == "Network.requestWillBeSent"]
    assert [url.rpartition("/")[2] for url in fetched] == ["report.html"]
    assert [p for kind, p in by_kind if kind in ("Log.entryAdded", "Runtime.exceptionThrown")] == []


def test_a_drones_text_is_shown_and_not_run(tab):
    assert tab.ask("document.images.length") == 0
    assert tab.ask("document.title").startswith(HOSTILE[:-5])
    assert HOSTILE[:-5] in tab.ask("document.querySelector('.notes').innerText")


def test_the_airspace_is_drawn_over_the_middle_half_of_the_track(tab):
    track, zone = tab.box(".chart > .track"), tab.box(".chart > .zone")
    assert track["width"] > 300
    assert (zone["left"] - track["left"]) / track["width"] == pytest.approx(0.25, abs=0.02)
    assert zone["width"] / track["width"] == pytest.approx(0.5, abs=0.02)


def test_pointing_at_a_plot_moves_the_drone_on_the_map(tab):
    line = tab.box(".height .line")
    tab.call(
        "Input.dispatchMouseEvent",
        type="mouseMoved",
        x=line["x"] + line["width"] * 0.75,
        y=line["y"] - 9,
    )
    speed = "document.querySelector('output[data-series=speed]').value"
    eventually(lambda: tab.ask(speed).startswith(("10 at 09:01:14.9", "10 at 09:01:15")))
    drone, track = tab.box(".chart > .cursor"), tab.box(".chart > .track")
    along = (drone["x"] + drone["width"] / 2 - track["x"]) / track["width"]
    assert along == pytest.approx(0.75, abs=0.02)


_OVERFLOWING = """
[...document.querySelectorAll("main *:not(svg *)")]
  .filter((one) => {
    const card = one.closest("main > *, section").getBoundingClientRect();
    const isCut = one.clientWidth && one.scrollWidth > one.clientWidth + 1;
    return isCut || one.getBoundingClientRect().right > card.right + 1;
  })
  .map((one) => one.outerHTML.slice(0, 80))
"""


@pytest.mark.parametrize("width", [390, 700, 1280])
def test_nothing_overflows(tab, width):
    tables = tab.ask("[...document.querySelectorAll('table')].map((one) => one.className)")
    assert tables == ["findings", "neighbours", "doubts", "gaps", "flights", "crossings", "notes"]
    tab.resize(width)
    page_width, overflowing = tab.ask("document.documentElement.scrollWidth"), tab.ask(_OVERFLOWING)
    tab.resize(1280)
    assert page_width <= width
    assert overflowing == []
