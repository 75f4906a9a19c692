"""The entry point, and the options and output that the commands share."""
