"""A local, in-memory server for Pub/Sub's gRPC API. Internal."""

__all__: list[str] = []
