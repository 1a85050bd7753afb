"""The flags that choose what wakes a listener, for every command that runs one."""

import argparse


def add_wake_arguments(
    parser: argparse.ArgumentParser, *, deciding: bool = True
) -> "argparse._ArgumentGroup":
    group = parser.add_argument_group("wake words")
    group.add_argument(
        "--wake",
        action="append",
        default=[],
        metavar="PHRASE_OR_FILE",
        help="words, 'words=PHONES', or a model from train-wake; may be repeated",
    )
    if deciding:
        group.add_argument(
            "--sensitivity",
            type=float,
            default=0.5,
            metavar="S",
            help="0 to 1; higher misses less and wakes by mistake more (default: 0.5)",
        )
        group.add_argument("--no-confirm", action="store_true", help="let the GRU decide alone")
    return group


def wake_names(args: argparse.Namespace) -> list[str]:
    """For commands whose MODEL is a wake model, with the phrases that it is to listen for."""
    from speech.models.checkpoint import trained_model

    return [str(path.absolute()) if (path := trained_model(args.model)) else args.model, *args.wake]
