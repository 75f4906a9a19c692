"""The page "Doubts": what stays although the rules would take it."""
