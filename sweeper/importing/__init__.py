"""Turns cleanup commands and tmpfiles.d lines into policies. Where the two cannot be the same, a policy takes less."""
