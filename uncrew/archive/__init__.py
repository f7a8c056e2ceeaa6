"""The flight log archive: its layout, rows, writer, journal and reader. Internal."""

__all__: list[str] = []
