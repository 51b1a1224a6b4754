"""The `optio` command. Client commands speak HTTP and import little, so that they start fast."""
