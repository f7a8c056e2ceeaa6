"""The counters that every pipeline reports. None is per drone: a project may have only 100."""

from collections import Counter
from collections.abc import Iterable

from apache_beam.metrics import Metrics

from uncrew.messages.rejects import Reject

NAMESPACE = "uncrew"

# The streaming DirectRunner reports only the first bundle of each step, so we keep count as well.
in_this_process = Counter[str]()


def count(name: str, amount: int = 1) -> None:
    if amount:
        Metrics.counter(NAMESPACE, name).inc(amount)
        in_this_process[name] += amount


def observe(name: str, value: float) -> None:
    Metrics.distribution(NAMESPACE, name).update(round(value))


def count_rejects(rejects: Iterable[Reject]) -> None:
    for reason, amount in Counter(reject.reason for reject in rejects).items():
        count("rejected", amount)
        count(f"rejected_{reason}", amount)
