"""`uncrew daily`"""

from collections.abc import Sequence

from pipelines.cli.signals import failing_on_signal
from pipelines.daily.options import parse_options
from pipelines.logs import say


def main(argv: Sequence[str]) -> int:
    config = parse_options(argv)
    from pipelines.daily import pipeline  # imports Beam, which --help must not wait for

    with failing_on_signal():
        counts = pipeline.run(config)
    if counts is None:
        say("submitted")
    elif not counts["events"]:
        say(f"{config.archive} has no events for that date")
    else:
        tables = ["events", "flights", *["crossings"] * bool(config.checks.airspace), "findings"]
        written = ", ".join(f"{table} {counts[table]:,}" for table in tables)
        say(f"wrote {written} to {config.archive}/daily")
    return 0
