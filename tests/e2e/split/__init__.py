"""Modules that are compiled kernel by kernel."""
