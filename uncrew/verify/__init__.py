"""Checks an archive against its promises, without writing to it. Internal."""

__all__: list[str] = []
