"""The pipelines' graphs and options, and the command line. Internal, except as commands."""

__all__: list[str] = []
