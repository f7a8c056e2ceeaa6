"""A seeded fleet of delivery drones, and the airspace around it. Internal."""

__all__: list[str] = []
