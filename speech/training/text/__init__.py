"""Tasks that train text-to-text models."""
