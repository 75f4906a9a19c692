"""The one way to change anything: lock, recover, plan, verify, journal, act, record."""
