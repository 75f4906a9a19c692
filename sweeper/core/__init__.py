"""Items, vetoes, rules and doubts. Nothing here does I/O or reads the clock."""
