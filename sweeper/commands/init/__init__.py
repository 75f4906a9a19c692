"""`sweeper init`: looks at a directory, and proposes a policy for it."""
