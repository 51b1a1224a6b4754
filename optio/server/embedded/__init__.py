"""The servers that `optio up` and `optio demo` fetch and supervise."""
