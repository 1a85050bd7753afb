"""Manifests, which list the recordings or texts to train on and to measure."""
