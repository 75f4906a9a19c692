"""Renders, installs and inspects the files through which systemd or cron runs sweeper."""
