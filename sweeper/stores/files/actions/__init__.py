"""Other fates than deletion: `action = "compress"` and `action = "move"`."""
