"""Linux mechanics, with no knowledge of policies."""
