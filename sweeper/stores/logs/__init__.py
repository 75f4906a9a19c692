"""Logs that are rotated into gzip archives, which are then the items."""
