"""IBM's Granite Speech 5: a conformer with a CTC head."""
