"""Alerts that reach a person: `ping_url` and `notify`."""
