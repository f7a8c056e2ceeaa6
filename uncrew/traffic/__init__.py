"""Each flying drone's latest position, as a Remote ID report. Internal."""

__all__: list[str] = []
