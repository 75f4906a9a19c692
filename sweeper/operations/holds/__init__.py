"""What `sweeper hold` and `sweeper release` do."""
