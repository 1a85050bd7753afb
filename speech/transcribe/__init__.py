"""From recordings to timed text."""
