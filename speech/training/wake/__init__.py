"""Tasks that train the wake word networks, and the scenes that they learn from."""
