"""The bytes behind an Arrow array."""

import numpy as np
import pyarrow as pa


def joined_bytes(values: pa.LargeStringArray | pa.LargeBinaryArray) -> pa.Buffer:
    """Returns the values one after another, without copying them."""
    _, offsets, data = values.buffers()
    start, end = np.frombuffer(offsets, np.int64)[[values.offset, values.offset + len(values)]]
    return data[start:end]
