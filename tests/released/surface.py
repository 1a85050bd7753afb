"""What programs and scripts can see of `speech`, in a form that two versions can be compared in."""

import dataclasses
import inspect
from unittest import mock

import speech
from speech.cli.arguments import CommandParser
from speech.cli.main import main


def python_facts():
    """Sentences about the public names, each of which some caller may rely on."""
    for name in speech.__all__:
        public = getattr(speech, name)
        yield f"{name} exists"
        if inspect.isfunction(public) or name == "Listener" or dataclasses.is_dataclass(public):
            yield from _call_facts(name, public)
        if not inspect.isclass(public):
            continue
        if issubclass(public, Exception):
            yield from (f"{name} is a {base.__name__}" for base in public.__mro__[1:-2])
            continue
        for member, value in inspect.getmembers(public):
            if not member.startswith("_"):
                yield f"{name}.{member} exists"
                if inspect.isfunction(value):
                    yield from _call_facts(f"{name}.{member}", value)


def _call_facts(name, function):
    parameters = [p for p in inspect.signature(function).parameters.values() if p.name != "self"]
    named = [p for p in parameters if p.kind is not p.VAR_KEYWORD]
    yield f"{name} needs ({', '.join(p.name for p in named if p.default is p.empty)})"
    for place, parameter in enumerate(named, 1):
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD:
            yield f"{name} takes {parameter.name} in place {place}"
        if parameter.default is not parameter.empty:
            yield f"{name} takes {parameter.name}={parameter.default!r}"


class _ParsedError(Exception):
    pass


def parser_of(command):
    """The parser that `speech COMMAND` would use."""
    with mock.patch.object(
        CommandParser, "parse", autospec=True, side_effect=_ParsedError
    ) as parse:
        try:
            main([command])
        except _ParsedError:
            return parse.call_args.args[0]
    raise AssertionError(f"{command} parsed nothing")


def accepts(parser, line):
    try:
        parser.parse(line.split())
    except SystemExit:
        return False
    return True
