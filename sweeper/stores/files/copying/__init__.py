"""What compressing and moving share: an item is replaced by a copy that has been read back."""
