"""Apps, their data and their tasks."""
