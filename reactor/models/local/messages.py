"""What the parent and the child tell each other: one line in each direction."""

from msgspec import Struct

# The child's answer shares a pipe with llama.cpp's log, and this prefix sets it apart.
ANSWER_PREFIX = b"reactor-answer "


class Launch(Struct, frozen=True):
    """Sent on stdin, since other users of the machine could read the key from a command line."""

    gguf: str | None
    context: int
    key: str


class Answer(Struct, frozen=True):
    """The address that the child listens on, or the reason why it gave up."""

    address: str = ""
    error: str = ""
