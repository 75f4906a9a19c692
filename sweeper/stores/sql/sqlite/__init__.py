"""The store for rows of a SQLite table."""
