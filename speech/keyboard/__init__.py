"""The keyboard, for dictation: typing into other programs, and a key that is held to speak."""
