"""PX4 ULog files as flight log events. Internal."""

__all__: list[str] = []
