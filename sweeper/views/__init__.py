"""How plans are shown. Shared by several commands."""
