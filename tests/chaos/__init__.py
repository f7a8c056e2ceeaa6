"""Kills and starves the real pipelines, and then compares their output with what was sent."""
