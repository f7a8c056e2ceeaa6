"""Where the real flights and airspace are, if this machine has them."""

import os
from pathlib import Path

_BESIDE_THE_REPOSITORY = Path(__file__).resolve().parents[3] / "shared" / "data"

REAL_DATA = Path(os.environ.get("UNCREW_TEST_DATA", _BESIDE_THE_REPOSITORY))
