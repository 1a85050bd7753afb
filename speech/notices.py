"""The one kind of warning. Each edge shows it in its own way: as a line, a log record or JSON."""

import logging
from typing import Self


class Notice(str):
    """A message about something that did not stop the work, with a `code` for its kind."""

    code: str

    def __new__(cls, code: str, message: str) -> Self:
        notice = super().__new__(cls, message)
        notice.code = code
        return notice

    def __reduce__(self) -> tuple[type[Self], tuple[str, str]]:
        return type(self), (self.code, str(self))

    def about(self, name: str) -> "Notice":
        return Notice(self.code, f"{name}: {self}")

    def log(self) -> None:
        """For a notice that no result can carry. The record has its `code`."""
        logging.getLogger("speech").warning("%s", self, extra={"code": self.code}, stacklevel=2)
