"""Text to text, with the recogniser's encoder, attention and decoder."""
