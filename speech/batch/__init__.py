"""Transcribing many recordings into a folder or an object store, here or on a Ray cluster."""
