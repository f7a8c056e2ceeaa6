"""Finding, following and publishing to Pub/Sub topics. Internal."""

__all__: list[str] = []
