"""The speaker head, and the frozen blocks that it reads."""
