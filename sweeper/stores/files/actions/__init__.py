"""What can be done to files. Each module is named after a `Verb`, and defines `ACTION`."""
