"""Git worktrees and clones: paths that may hold work, and that a repository elsewhere may know of."""
