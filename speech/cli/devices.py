"""`speech devices`."""

import argparse

from speech.cli.console import show
from speech.formats.writers import one_line


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "The default is marked *. Give a number or a name to `speech listen --mic`."


def run(args: argparse.Namespace) -> int:
    from speech.audio.microphone import input_devices

    for device in input_devices():
        facts = f"{device.system}, {device.channels} channels, {device.rate} Hz"
        mark = "*" if device.default else " "
        show(f"{mark}{device.number:3}  {one_line(device.name)} ({facts})\n")
    return 0
