"""Pub/Sub messages, in flight and at rest. Internal."""

__all__: list[str] = []
