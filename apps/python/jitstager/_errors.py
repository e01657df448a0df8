"""Exceptions, sorted as the command's exit statuses are."""

import re

_LOCATED = re.compile(r"^.+?:(\d+):(\d+): error: ", re.MULTILINE)


class Error(RuntimeError):
    """Bad data, or a run that has failed."""


class UsageError(Error):
    """A wrong call, snippet or configuration."""


class SnippetError(UsageError):
    """A refused snippet. `line` and `column` are of the first error, if it has a place."""

    def __init__(self, diagnostics: str) -> None:
        super().__init__(diagnostics)
        place = _LOCATED.search(diagnostics)
        self.diagnostics = diagnostics
        self.line = int(place[1]) if place else None
        self.column = int(place[2]) if place else None


class TapWarning(RuntimeWarning):
    """Trouble that must not end a simulation, such as a step that was spilled or dropped."""


def error_for(message: str, *, is_mistake: bool) -> Error:
    message = message.strip().removeprefix("jitstager: ")
    if not is_mistake:
        return Error(message)
    return (
        SnippetError(message) if re.search(r"(^|: )error: ", message, re.M) else UsageError(message)
    )
