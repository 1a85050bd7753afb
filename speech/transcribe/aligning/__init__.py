"""Times for a text that already exists, however long it is."""
