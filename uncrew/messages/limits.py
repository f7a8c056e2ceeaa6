"""How much a message file may ask of its reader. Each limit is above any real use."""

MIB = 1 << 20

MAX_MESSAGE_BYTES = 10 * MIB  # Pub/Sub's own
MAX_RECORD_BYTES = 16 * MIB  # the largest message in base64, with its attributes
MAX_BLOCK_BYTES = 64 * MIB
MAX_UNREADABLE_IN_A_ROW = 100_000
# What a reject keeps of something too large to keep whole.
EXCERPT_BYTES = 4096

# Telemetry shrinks about 10 times, and one line repeated for ever about 300. Bombs shrink 1,000.
MAX_EXPANSION = 500
EXPANSION_ALLOWANCE_BYTES = 256 * MIB


def in_mib(limit: int) -> str:
    return f"{limit / MIB:g} MiB"
