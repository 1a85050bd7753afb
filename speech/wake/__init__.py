"""Listening for a wake phrase, and for the command after it."""
