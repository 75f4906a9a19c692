"""Placing and releasing holds for a person or a program."""
