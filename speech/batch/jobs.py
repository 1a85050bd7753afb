"""What is to be done with one recording, and what came of it."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from speech.batch.summary import Summary

# It is "skipped" if it was done before, and "kept" if someone's file stood in an output's way.
Status = Literal["done", "skipped", "kept", "failed"]


class Job(NamedTuple):
    source: str
    stem: str
    size: int  # in bytes, and at least 1
    formats: Sequence[str]  # those still to write
    clashes: Sequence[str] = ()  # why its other outputs are kept
    mark: str = ""  # taken just before it is read

    def outcome(
        self, summary: Summary | None, problems: Sequence[str], remarks: Sequence[str]
    ) -> "Outcome":
        status: Status = "failed" if problems else "kept" if self.clashes else "done"
        return Outcome(self.source, status, summary, self.clashes, problems, remarks)


class Outcome(NamedTuple):
    source: str
    status: Status
    summary: Summary | None = None
    clashes: Sequence[str] = ()
    problems: Sequence[str] = ()
    remarks: Sequence[str] = ()


def failure(source: str, cause: object) -> Outcome:
    cause = (cause.strerror or cause) if isinstance(cause, OSError) else cause
    return Outcome(source, "failed", problems=[f"{source}: {cause}"])
