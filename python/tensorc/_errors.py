"""What the package raises."""

from collections.abc import Sequence
from dataclasses import dataclass


@dataclass(frozen=True)
class Diagnostic:
    """One of the compiler's messages. Lines and columns start at 1."""

    severity: str
    code: str
    message: str
    file: str
    line: int
    column: int
    notes: tuple[str, ...]


class Error(Exception):
    """The base of the package's exceptions."""


class CompileError(Error):
    """The compiler refused the file or the options. The text is what it printed."""

    def __init__(self, text: str, diagnostics: Sequence[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = tuple(diagnostics)


class CompileWarning(UserWarning):
    """What the compiler printed about a file that it accepted."""


class ArgumentError(Error, ValueError):
    """A call does not fit the kernel's parameters or preconditions. Nothing was launched."""


class CheckpointError(Error):
    """A file cannot be read, or a model cannot be served."""


class LaunchError(Error, RuntimeError):
    """The driver refused, or the simulator found a fault."""
