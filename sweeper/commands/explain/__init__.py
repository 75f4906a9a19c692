"""Why one path stays, would go, or went."""
