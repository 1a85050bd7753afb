"""The `speech` command: arguments and printing. Nothing here imports torch until it must."""
