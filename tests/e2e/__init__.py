"""End-to-end tests, which run the real programs. Each folder is one subject."""
