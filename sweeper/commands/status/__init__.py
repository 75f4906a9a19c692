"""Each policy's rules, and whether its runs are happening."""
