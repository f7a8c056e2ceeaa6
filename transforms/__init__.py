"""Thin PTransforms over the rules in `uncrew`. Internal."""

__all__: list[str] = []
