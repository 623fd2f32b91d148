"""A generated coding agent, and the run of it that `compactd demo` shows."""
