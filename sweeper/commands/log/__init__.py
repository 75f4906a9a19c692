"""`sweeper log`: the audit log, by run."""
