"""The way in for Temporal: each activity calls one service."""
