"""Telling who speaks: windows are segmented, their voices linked, and words given to them."""
