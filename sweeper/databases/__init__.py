"""Connections to SQLite and PostgreSQL, with no knowledge of policies."""
