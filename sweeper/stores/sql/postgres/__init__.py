"""The store for rows of a PostgreSQL table."""
