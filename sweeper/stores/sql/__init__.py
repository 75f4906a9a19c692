"""The `rows` kind, on SQLite and on PostgreSQL."""
