"""Doubts: each finds that a series' items contradict the policy's rules. A doubt can only keep more."""
