"""What install.sh and the Debian package run: the man page, the completions and the checks around an upgrade."""
