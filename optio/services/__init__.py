"""Use cases, each written once and shared by all the ways in."""
