"""The way in for sandboxes: git, models and the outside network, on a turn's token."""
