"""The one way to a standard stream. Whatever a line holds reaches it as text, never as markup or terminal control."""

import io
import os
import sys
from collections.abc import Iterable
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Literal, TextIO

from orxtra.core.errors import Unavailable
from orxtra.views.text import Line, printable, unstyled

if TYPE_CHECKING:
    from rich.console import Console
    from rich.text import Text

LINES_PER_WRITE = 256


class Screen:
    """Styled on a terminal, and plain elsewhere, where rich is not even imported."""

    def __init__(self, name: Literal["stdout", "stderr"]) -> None:
        self._name = name
        self.gone = False  # nobody reads it any more, as after `| head`

    @property
    def stream(self) -> TextIO:
        stream: TextIO = getattr(sys, self._name)
        return stream

    @property
    def is_terminal(self) -> bool:
        return self.stream.isatty()

    @cached_property
    def console(self) -> "Console":
        from rich.console import Console

        return Console(stderr=self._name == "stderr", markup=False, highlight=False, emoji=False)

    @property
    def width(self) -> int | None:
        """A file or a pipe has none."""
        return self.console.width if self.is_terminal else None

    def show(self, lines: Iterable[Line], *, cropped: bool = False) -> None:
        """`cropped` cuts lines at the edge of a terminal, which would otherwise wrap them."""
        lines, styled, width = iter(lines), self.is_terminal, self.width if cropped else None
        while not self.gone and (batch := list(islice(lines, LINES_PER_WRITE))):
            if styled:
                with self.console.capture() as drawn:
                    self.console.print(*(as_rich(line, width) for line in batch), sep="\n", soft_wrap=True)
                self.write(drawn.get())
            else:
                self.write("".join(f"{printable(unstyled(line))}\n" for line in batch))

    def print(self, text: str) -> None:
        """A result: exact for a file or a pipe, and made harmless for a terminal."""
        self.write(("\n".join(map(printable, text.split("\n"))) if self.is_terminal else text) + "\n")

    def write(self, text: str) -> None:
        try:
            self.stream.write(text)
            self.stream.flush()
        except OSError as error:
            # What is still buffered must have somewhere to go when Python exits.
            os.dup2(os.open(os.devnull, os.O_WRONLY), self.stream.fileno())
            self.gone = True
            if self._name == "stdout" and not isinstance(error, BrokenPipeError):
                raise Unavailable(f"the result cannot be written: {error.strerror}") from None


def as_rich(line: Line, width: int | None = None) -> "Text":
    from rich.text import Text

    text = Text.assemble(
        *(printable(span) if isinstance(span, str) else (printable(span[0]), span[1]) for span in line)
    )
    if width:
        text.expand_tabs()
        text.truncate(width, overflow="ellipsis")
    return text


def prepare_streams() -> None:
    """Make the standard streams take any text, even those that the caller closed."""
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115 (it takes the closed stream's place for good)
        if isinstance(stream := getattr(sys, name), io.TextIOWrapper):
            stream.reconfigure(errors="backslashreplace")
