"""Guards: facts in, an objection or nothing out. None of them touches the disk."""
