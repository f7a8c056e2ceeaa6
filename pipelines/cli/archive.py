"""`uncrew archive`"""

import signal
from collections.abc import Sequence

from pipelines import archive
from pipelines.archive_options import parse_options
from pipelines.cli.signals import stop_on_signal
from pipelines.cli.summary import nothing_was_accepted, print_summary
from uncrew.errors import UncrewError


def main(argv: Sequence[str]) -> int:
    config = parse_options(argv)
    if config.sources:
        counts = archive.run(config, stop_on_signal())
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        try:
            counts = archive.run(config)
        except KeyboardInterrupt:
            raise UncrewError(
                "stopped before the end of the input; run it again, and nothing is stored twice"
            ) from None
    print_summary(counts, f"{config.output}/rejected")
    if config.inputs and nothing_was_accepted(counts):
        raise UncrewError("nothing was accepted")
    return 0
