"""The exact form of a need: a producer, and then a chain of clauses."""

import re
from dataclasses import dataclass, field

from reactor.contract.forms import REMARK, SPAN, form, spans
from reactor.contract.markdown import OPEN, unmark
from reactor.contract.spelling import near_miss
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Object
from reactor.dataflow.operators import OPERATORS

_FORMS = {name: operator.form for name, operator in OPERATORS.items() if operator.form}
_PATTERNS = {
    name: re.sub("`.*`", "CODE", form.replace("`fields`", "CODES")) + r"(?!\w)" for name, form in _FORMS.items()
}

_ALL = " ".join(dict.fromkeys(_FORMS.values()))
SHOWN = f"Write ``each `facet` from `node` {_ALL} ``, with only the parts that you need."
_PRODUCER = form(r"(each )?(?:CODES from CODES|CODE)")
_WORDED = form(
    rf"(?:{SPAN}: )?(each )?(?:the )?(?:CODES(?: facets?)? from (?:the )?CODES|CODE)(?: node| gateway| responsibility)?"
)
_READERS = {name: form(",? " + pattern) for name, pattern in _PATTERNS.items()}
_CLAUSE_AS_REMARK = form(rf"[^\w{OPEN}]+(?:" + "|".join(_PATTERNS.values()) + r")\W*$")
_NOUN = form(r" (?:node|gateway|responsibility)\b")
# English that goes on about a producer, or names another.
_GOES_ON = form(
    rf"(?:{_NOUN.pattern})(?:{REMARK})$|(?:{_NOUN.pattern})?(?:['’]s|,| from | facets? | (?:and|plus) [^{OPEN}]*{OPEN})"
)
_NEXT_NEED = form(rf"(?:;|\. Also) (?:and )?(?=(?:each )?{SPAN} from {SPAN})")
# A filter or a grouping, among words that no form would take it from.
_STRAY_CLAUSE = form(
    rf"(?:\b(?:where|if|when|unless|only|(?:grouped|split|filtered) by)|^\W*by|\bwith(?=[^;]*[<>=]))"
    rf"[\s:({OPEN}!]+(?:(?:size|has)\()?(?:(?:item|this)[.\[]|key\b ?[.=!<>])"
)
_TESTS_ITEMS = re.compile(
    r"(?: from \S+)? where\b| (?:split|grouped|filtered|sorted) by\b| \w.*\bitem[.\[]"
    rf"| \w+ {OPEN}[\w.]+ ?(?:[=!<>]=|[<>] )"
)
# What a need is for picks no items, whereas "for today" and "to support" do.
_PURPOSE = form(
    r" (?:for|as) (?:\w+ )?(?:context|reference|background|comparison|guidance)(?: and \w+)?(?: only)?\b"
    r"| (?:so|because|in order to|to \w+ (?:the|an?|its?|them|what|which|who|whether|how))\b(?! far)"
    rf"(?:(?!\b(?:only|but|except)\b)[^,;:(—–{OPEN}])*?(?=$|[,;:.]| ?[(—–])"
)
_NARROWS = form(
    r", (?:but )?(?:where|by|only|if|when|unless|except|split|grouped|filtered|sorted|in (?:parts|sections))\b"
)


@dataclass(frozen=True, slots=True)
class NeedForm:
    """`targets` pairs each node with a facet. A pair with no facet may also be `node.facet` or a bare facet."""

    targets: tuple[tuple[str, str], ...] = ()
    each: bool = False
    clauses: Object = field(default_factory=dict)
    remark: str = ""


def needs_on(marked: str) -> list[str]:
    """The needs of a line that holds several."""
    return _NEXT_NEED.split(marked)


def need_form(marked: str, *, labelled: bool = False) -> NeedForm | None:
    """None for prose. Raises `Rejected` for a line that starts as a form, and is not one to its end.

    A label or an article makes a line prose, unless it has `each` or a clause, or is `labelled` on purpose.
    """
    first, _, others = marked.partition(" ")
    if near_miss(first.lower(), ["each"]) and _PRODUCER.match(others):
        raise Rejected(f"`{first}` starts no form. Did you mean `each`? {SHOWN}")
    worded = _WORDED.match(marked)
    if worded and (labelled or worded[1] or any(r.match(marked, worded.end()) for r in _READERS.values())):
        plain = _PRODUCER.match(marked)
        # In "the `a` by `b`", nothing says that `b` is CEL.
        if (
            labelled
            or worded[1]
            or worded[3]
            or (plain and plain.end() == worded.end())
            or _STRAY_CLAUSE.search(marked)
        ):
            return _read(worded, marked[worded.end() :])
    if match := _PRODUCER.match(marked):
        rest = marked[match.end() :]
        tests_items = _TESTS_ITEMS.match(rest) or _NARROWS.match(rest)
        # Before a description, a lone code span is only the need's label.
        if (not _GOES_ON.match(rest) or tests_items) if match[3] else rest in ("", ".", ";", ":") or tests_items:
            return _read(match, rest)
    if _STRAY_CLAUSE.search(marked):
        raise Rejected(f"this line has a filter or a grouping, but is not in the exact form that takes one. {SHOWN}")
    return None


def _read(producer: re.Match[str], rest: str) -> NeedForm:
    each, facets, nodes, lone = producer.groups()
    targets = [(lone, "")] if lone else [(node, facet) for node in spans(nodes) for facet in spans(facets)]
    clauses: Object = {}
    rest = rest[noun.end() :] if (noun := _NOUN.match(rest)) else rest
    while found := next(((name, match) for name, reader in _READERS.items() if (match := reader.match(rest))), None):
        name, match = found
        # After the sections, a `where` picks among them. The other operators mean the same in any order.
        name = "where_section" if name == "where" and "sections" in clauses else name
        if name in clauses:
            words = _FORMS[name].partition(" `")[0]
            raise Rejected(f"a need takes one `{words}`." + " Join conditions with `&&`." * (words == "where"))
        argument = tuple(dict.fromkeys(spans(match[1]))) if "CODES" in _PATTERNS[name] else match.lastindex and match[1]
        clauses[name], rest = argument or True, rest[match.end() :]
    rest = rest[purpose.end() :] if (purpose := _PURPOSE.match(rest)) else rest
    goes_on = "where" in clauses and re.match(r"\W+(?:and|or|but)\b", rest)
    goes_on = goes_on or _CLAUSE_AS_REMARK.match(rest)
    if not re.fullmatch(f"{REMARK}|,[^{OPEN}]*", rest) or goes_on or _NARROWS.match(rest) or _STRAY_CLAUSE.search(rest):
        advice = "Put a whole condition in one pair of backticks, and a description after a colon."
        raise Rejected(f"“{unmark(rest).strip(' ,:')[:80]}” is not understood. {SHOWN} {advice}")
    return NeedForm(tuple(targets), bool(each), clauses, unmark(rest))
