"""TOML in, frozen models out."""
