"""The line with which a pipeline's run ends."""

import sys
from collections import Counter


def print_summary(counts: Counter[str] | None, rejects_are_in: str) -> None:
    if counts is None:
        print("submitted", file=sys.stderr)
        return
    print(
        f"read {counts['read']:,}, wrote {counts['written']:,}, "
        f"skipped {counts['duplicate']:,} duplicates, rejected {counts['rejected']:,}",
        file=sys.stderr,
    )
    if counts["rejected"]:
        by_reason = sorted(name for name in counts if name.startswith("rejected_"))
        reasons = ", ".join(f"{counts[n]:,} {n.removeprefix('rejected_')}" for n in by_reason)
        print(f"rejects ({reasons}) are in {rejects_are_in}", file=sys.stderr)


def nothing_was_accepted(counts: Counter[str] | None) -> bool:
    return bool(counts and counts["rejected"] and counts["rejected"] == counts["read"])
