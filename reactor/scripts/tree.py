"""A script as a tree. Every statement has a value, so there is one kind of term.

Compile clears each `line`, so that moving a script moves no fingerprint. It also turns each `Condition` and `Session`
into a `Formula` or a `Call`, so a plan holds neither.
"""

from typing import Literal, TypeAlias

from msgspec import Struct

from reactor.core.jsonvalue import Json, Object
from reactor.core.plan import Node


class _Term(Struct, tag=str.lower, tag_field="is", omit_defaults=True, kw_only=True):
    line: int = 0


class Value(_Term):
    value: Json = None


class Text(_Term):
    parts: "list[str | Name]"


class Name(_Term):
    """It is `loose` if the first part of its path may be the name of the one output that it holds."""

    name: str
    path: "list[Term]" = []
    loose: bool = False


class Items(_Term):
    items: "list[Term]"


class Record(_Term):
    members: "dict[str, Term]"


class Formula(_Term):
    """`cel` is `words` with the nth of `names` written as `inputs.vN`."""

    words: str
    cel: str = ""
    names: list[Name] = []


class Condition(_Term):
    words: str


class Call(_Term):
    """If it is `indirect`, the target is a variable that holds what fills a pattern's slot."""

    target: str
    arguments: "dict[str, Term]" = {}
    retry: int = 0
    backoff: str = "none"
    indirect: bool = False


class Session(_Term):
    """The target of `call` is its agent, if it has one, and the arguments are its properties."""

    call: Call
    yes_or_no: bool = False


class Approval(_Term):
    subject: "Term"


class Bind(_Term):
    """`unpacks` takes each name from the value's member of that name."""

    how: Literal["let", "const", "set"]
    names: list[str]
    value: "Term"
    unpacks: bool = False


class If(_Term):
    branches: "list[tuple[Term, list[Term]]]"
    otherwise: "list[Term]" = []


class Choose(_Term):
    criteria: str
    options: "list[tuple[str, list[Term]]]"
    judge: Call | None = None


class Loop(_Term):
    """Ends when `test` gives `until`. The test waits for the first round if one of `reads` has no value before it."""

    body: "list[Term]"
    most: "Term | None" = None
    counter: str = ""
    test: "Term | None" = None
    until: bool = False
    reads: list[str] = []


class Join(Struct, omit_defaults=True):
    wait: Literal["all", "first", "any"] = "all"
    count: int = 1
    on_fail: Literal["fail-fast", "continue", "ignore"] = "fail-fast"


class Each(_Term):
    """A `for` loop or a pipeline's stage. With a `join`, its rounds run at once."""

    how: Literal["for", "map", "filter", "reduce"]
    names: list[str]
    source: "Term"
    body: "list[Term]"
    join: Join | None = None
    most: "Term | None" = None


class Parallel(_Term):
    branches: "list[Term]"
    join: Join


class Try(_Term):
    body: "list[Term]"
    error: str = ""
    catch: "list[Term] | None" = None
    last: "list[Term]" = []


class Throw(_Term):
    value: "Term | None" = None


class Group(_Term):
    """`do:`. Where its value is `used`, a `return` inside gives that value."""

    body: "list[Term]"
    used: bool = False


class Invoke(_Term):
    block: str
    arguments: "list[Term]" = []


class Return(_Term):
    value: "Term"


Term: TypeAlias = (Value | Text | Name | Items | Record | Formula | Condition | Call | Session | Approval | Bind) | (
    If | Choose | Loop | Each | Parallel | Try | Throw | Group | Invoke | Return
)


class Subroutine(Struct, omit_defaults=True):
    parameters: list[str]
    body: list[Term]


class Script(Struct, omit_defaults=True):
    """`given` has the names that it starts with. `slots` maps what fills a pattern's slots to functions.

    `completes` is the function that writes what it leaves out, and `attests` the one that judges postconditions.
    """

    body: list[Term] = []
    blocks: dict[str, Subroutine] = {}
    agents: dict[str, dict[str, Term]] = {}
    given: dict[str, Term] = {}
    slots: dict[str, str] = {}
    completes: str = ""
    attests: str = ""


class Function(Struct, omit_defaults=True):
    """Whatever a script calls: a function, a pattern's instance, or a question to the model.

    `parameters` is a JSON Schema. An `impure` one is never reused. One that `judges` gets none of its caller's tools.
    """

    node: Node
    parameters: Object = {}
    defaults: Object = {}
    script: Script | None = None
    impure: bool = False
    judges: bool = False


class Program(Struct):
    version: Literal[1]
    main: Script
    functions: dict[str, Function]
