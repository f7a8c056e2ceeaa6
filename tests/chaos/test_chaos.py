"""A short storm, and proof that the harness can fail. `make chaos` is the long one."""

import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path


def chaos(*arguments):
    # Not under tmp_path, which is too long for the name of a socket.
    with tempfile.TemporaryDirectory() as scratch:
        done = subprocess.run(
            [sys.executable, "-m", "tests.chaos", *arguments],
            cwd=Path(__file__).parents[2],
            env=os.environ | {"TMPDIR": scratch},
            capture_output=True,
            text=True,
        )
        logs = "".join(log.read_text() for log in Path(scratch).glob("*/*.log"))
    print(done.stdout, done.stderr, logs)  # pytest shows it when the test fails
    return done


def test_a_short_storm_loses_repeats_and_rewrites_nothing():
    done = chaos("--kills", "7", "--events", "20000")
    assert done.returncode == 0
    assert "ok      0 events lost from parquet/" in done.stdout


def test_with_the_ack_before_the_journal_the_storm_finds_the_loss():
    done = chaos("--kills", "3", "--events", "3000", "--ack_first")
    assert done.returncode == 1
    for tree in ("json", "parquet"):
        assert re.search(f"FAILED  [\\d,]+ events lost from {tree}/", done.stdout)
