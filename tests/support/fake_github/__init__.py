"""A GitHub Enterprise Server on loopback, over real git repositories, and as awkward as the real one."""
