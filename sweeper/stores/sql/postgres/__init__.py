"""The `rows` kind for PostgreSQL. What it shares with SQLite is in `rows`."""
