"""Compaction itself: a session and a command in, records and jobs out. No clock, no sockets."""
