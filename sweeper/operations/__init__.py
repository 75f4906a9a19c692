"""What the commands and the Python API both do: holds, the trash and sessions."""
