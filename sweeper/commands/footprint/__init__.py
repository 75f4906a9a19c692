"""Measures the disk space that the policies and areas use, and keeps its findings and trend."""
