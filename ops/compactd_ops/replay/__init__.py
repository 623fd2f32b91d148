"""Plays recorded sessions through a policy, to see what it would have saved and lost."""
