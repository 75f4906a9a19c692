"""Pure: items, rules and a time in; a verdict with a reason for each item out. No I/O, no clock."""
