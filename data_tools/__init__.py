"""Makers of audio and manifests, one module for each corpus or synthesiser."""
