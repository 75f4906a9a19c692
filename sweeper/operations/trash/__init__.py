"""Reads the trash for people: lists it, restores from it and empties it."""
