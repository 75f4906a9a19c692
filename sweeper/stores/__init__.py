"""One store for each kind of policy: it lists items, and removes the ones it is handed."""
