"""The way in for people and their programs: HTTP and WebSockets."""
