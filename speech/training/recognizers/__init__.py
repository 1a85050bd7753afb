"""Tasks that train speech recognisers."""
