"""Stored sessions, on their way from files and into files."""
