"""The rules of apps, their data and their tasks."""
