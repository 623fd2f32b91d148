"""A replica: serves any session's requests from the stream."""
