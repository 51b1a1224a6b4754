"""Control flow. Workflows import only `optio.domain`, and their payloads hold only ids."""
