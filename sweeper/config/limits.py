"""Bounds on input, set well above real use, so that a runaway is refused quickly and by name."""

CONFIG_BYTES = 4 * 1024 * 1024
POLICIES = 2_000
BRACE_EXPANSIONS = 1_000
GLOB_MATCHES = 50_000
GLOB_DIRECTORIES = 500_000
TREE_DEPTH = 4_096
WORKERS = 256
