"""The operator's pages, their JSON, and the metrics."""
