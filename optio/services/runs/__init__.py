"""A run's life outside its turns: creating, queueing, steering and reading it."""
