"""The command line, the dashboard and transcript files."""
