"""`purge --free`: makes room on one filesystem."""
