"""The gates. Each looks at a plan in the making, and answers what must stay."""
