"""Makes a policy's plan: choose, pass the gates, lay out, verify. Changes nothing."""
