"""Training the speaker head."""
