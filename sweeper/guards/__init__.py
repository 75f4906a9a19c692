"""Guards: facts in, a veto or nothing out. None of them touches the disk."""
