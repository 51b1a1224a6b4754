"""Who may call, and the secrets that they keep."""
