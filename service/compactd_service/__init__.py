"""The engine, the provider formats, the store and the RPC server."""
