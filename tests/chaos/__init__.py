"""The crash test: `make chaos`. docs/reliability.md describes it."""
