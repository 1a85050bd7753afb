"""Whisper (Radford et al., 2022), read from Hugging Face checkpoints."""
