"""An agent's turn, from a place in a sandbox to a cleared desk."""
