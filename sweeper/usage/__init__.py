"""Disk usage: the one `du`, and the figures that `top` and `footprint` keep of it."""
