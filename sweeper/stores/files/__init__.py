"""Files and directories: the `paths` kind, and the scanner and remover that logs and worktrees share."""
