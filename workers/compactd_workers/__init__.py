"""Background jobs, summarizers, batch runs and the in-process host."""
