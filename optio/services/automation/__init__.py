"""Definitions, and the triggers and templates that spawn their runs."""
