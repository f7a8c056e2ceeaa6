"""A flight as one HTML page that needs no network. Internal."""

__all__: list[str] = []
