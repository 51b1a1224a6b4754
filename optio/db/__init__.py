"""PostgreSQL, which owns the facts."""
