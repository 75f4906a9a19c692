"""Predicts what the rules will do, by running them at later times."""
