"""The agent CLIs: how to start each one and how to read what it prints."""
