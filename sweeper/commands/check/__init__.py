"""`sweeper check`: validates the config against this host."""
