"""Flights, their crossings of airspace, and the files and pages made of them. Internal."""

__all__: list[str] = []
