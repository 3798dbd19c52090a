"""passmill cc, the compiler launcher."""
