"""Everything that compactd keeps in Redis."""
