"""Plumbing that several parts share, and that knows nothing of tasks."""
