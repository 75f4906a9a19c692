"""Stays up and runs each policy on its schedule, every run in a process of its own."""
