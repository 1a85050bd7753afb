"""One protocol for recognisers, and a module for each family of models."""
