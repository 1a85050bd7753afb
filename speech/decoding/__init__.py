"""Search and alignment."""
