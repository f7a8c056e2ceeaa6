"""Flight log events as protobuf bytes, Arrow rows and JSON lines. Internal."""

__all__: list[str] = []
