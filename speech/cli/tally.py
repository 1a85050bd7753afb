"""Telling the user and the report what came of each input of a batch."""

from collections.abc import Iterable
from pathlib import Path

from speech import ranks
from speech.batch.jobs import Outcome
from speech.batch.report import Report
from speech.cli.console import report


class Tally:
    """Under torchrun, rank 0 has the report, and gets the other ranks' rows at the end."""

    def __init__(self, path: Path | None) -> None:
        self._report = Report(path) if path and not ranks.rank() else None
        self._held: list[Outcome] = []
        self.failed = False

    def add(self, outcomes: Iterable[Outcome]) -> None:
        outcomes = list(outcomes)
        if self._report:
            self._report.add(outcomes)
        elif ranks.rank():
            self._held += outcomes
        for outcome in outcomes:
            self.failed |= bool(outcome.problems or outcome.clashes)
            for message in (*outcome.problems, *outcome.remarks):
                report(message)

    def join_ranks(self) -> None:
        """torchrun stops all ranks once one fails, so each waits for the rest."""
        if ranks.count() > 1:
            with ranks.joined():
                for failed, outcomes in ranks.gather((self.failed, self._held)):
                    self.failed |= failed
                    if self._report:
                        self._report.add(outcomes)

    def close(self) -> None:
        if self._report:
            self._report.close()
