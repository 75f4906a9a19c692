"""What people and monitoring see. It reads plans and history, and has no rules of its own."""
