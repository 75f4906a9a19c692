"""The places where items live. Each lists its items and removes the ones that it is handed."""
