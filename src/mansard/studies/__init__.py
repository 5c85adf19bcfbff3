"""Profiling networks."""
