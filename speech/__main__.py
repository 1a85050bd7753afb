"""`python -m speech`."""

from speech.cli.main import run

run()
