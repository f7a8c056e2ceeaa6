"""`make chaos`"""

import argparse
import shutil
import sys
import tempfile
import time
from pathlib import Path

from pipelines.options import positive_int
from tests.chaos import oracle
from tests.chaos.storm import Storm, StuckError
from tests.support.offline import go_offline


def main(argv):
    parser = argparse.ArgumentParser("make chaos ARGS=...", description=__doc__)
    parser.add_argument("--seed", type=int, default=1, help="chooses the events and the faults")
    parser.add_argument(
        "--kills", type=positive_int, default=100, help="at least so many (default: 100)"
    )
    parser.add_argument("--events", type=int, default=1_000_000, help="at least so many")
    parser.add_argument(
        "--ack_first",
        action="store_true",
        help="break the pipelines so that they acknowledge before they store: the run must fail",
    )
    options = parser.parse_args(argv)
    go_offline()

    began = time.monotonic()
    folder = Path(tempfile.mkdtemp(prefix="chaos-"))
    print(f"seed {options.seed}, in {folder}", file=sys.stderr)
    storm = Storm(folder, options.seed, ack_first=options.ack_first)
    try:
        storm.run(options.kills, options.events)
    except StuckError as error:
        storm.failures.append(str(error))
    print("comparing", file=sys.stderr)
    checks = oracle.compare(storm.ledger, storm.archive, storm.table, storm.watcher.first_seen)

    print(f"{storm.ledger}\n{storm.summary()}")
    for check in checks:
        print(check)
    for failure in storm.failures:
        print(f"FAILED  {failure}")
    took = f"seed {options.seed}, {time.monotonic() - began:.0f} s"
    if storm.failures or any(check.offenders for check in checks):
        print(f"failed ({took}); the archive and the logs are in {folder}")
        return 1
    shutil.rmtree(folder)
    print(f"passed ({took})")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
