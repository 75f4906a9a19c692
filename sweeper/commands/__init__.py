"""The click commands. Only `run`, whose start counts, puts off its imports."""
