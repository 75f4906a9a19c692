"""Stays up and runs each policy on its schedule, never in its own process."""
