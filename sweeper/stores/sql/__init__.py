"""The `rows` kind: what SQLite and PostgreSQL share. Each has a package with its own SQL."""
