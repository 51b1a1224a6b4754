"""Sandboxes that are pods."""
