"""The world that `optio demo` works in: a git host, a sample repo, and a check on its pull requests."""
