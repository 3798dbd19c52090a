"""The repository itself: its layers and its tools."""
