"""Real processes on loopback, hurt one fault at a time while agents keep calling."""
