"""The Temporal client."""
