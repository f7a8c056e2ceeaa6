"""Events in the formats that other tools open. Internal."""

__all__: list[str] = []
