"""The `paths` kind: files and directories beneath a root."""
