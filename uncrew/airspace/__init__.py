"""The airspace mirror: changes, their two stores, and the worker that publishes them. Internal."""

__all__: list[str] = []
