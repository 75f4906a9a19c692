"""Keep rules, floors and limits. Pure functions, with no I/O and no clock."""
