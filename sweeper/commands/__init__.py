"""The commands' own logic. It reads plans and history, and has no retention rules of its own."""
