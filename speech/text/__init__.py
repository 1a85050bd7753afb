"""Tokenizers and language names."""
