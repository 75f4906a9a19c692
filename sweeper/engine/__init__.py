"""Plans a policy, and carries the plan out under the lock, the journal and the audit log."""
