"""NVIDIA's Parakeet: a FastConformer encoder with a token-and-duration transducer."""
