"""Postconditions in prose: CEL where that is faithful, and otherwise attested by the render."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from reactor.compiler.draft import Draft, Part, Postcondition
from reactor.compiler.prose import sentences, stems, unquoted
from reactor.compiler.questions import Questions, excerpt
from reactor.core.errors import Rejected
from reactor.core.jsonvalue import Json, Object, normal, text
from reactor.core.plan import Check, Origin, Path
from reactor.dataflow.cel import expression

_NOT_NEGATIVE = re.compile(
    r"\b(?:never|not|non|cannot)[ -](?:be |go |goes )?(?:negative|below (?:zero|0\b))", re.IGNORECASE
)
_CONDITIONAL = re.compile(r"\b(?:unless|except|if|iff|when|while|or(?! (?:more|fewer|less|equal)))\b", re.IGNORECASE)
_NUMBER_WORDS = ("zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_OTHER = "something else"
_TASK = f"""A rule limits a field. Choose the statement that means exactly what the rule says.
If none of them does, answer "{_OTHER}"."""


class _Subject(NamedTuple):
    path: Path
    kind: str
    optional: bool
    in_items: bool


class _Bound(NamedTuple):
    """A candidate check: how it reads, its CEL around `{}`, and a value that passes and one that does not."""

    reading: str
    test: str
    passes: Json
    fails: Json


_POSITIVE = _Bound("", "{} >= 0", 0, -1)


async def settle_checks(draft: Draft, questions: Questions) -> None:
    for claim in [*draft.claims, *_unlabelled(draft)]:
        subjects = [s for s in _subjects(draft) if _mentions(claim.words, s)]
        subjects = [s for s in subjects if f"`{s.path[-1]}`" in claim.words] or subjects
        subject = subjects[0] if len(subjects) == 1 and not _CONDITIONAL.search(claim.words) else None
        origin: Origin = "default"
        is_open = False
        bounds = {b.reading: b for b in _bounds(subject, claim.words)} if subject and claim.labelled else {}
        signed = subject and subject.kind in ("number", "integer") and _NOT_NEGATIVE.search(claim.words)
        pinned = {check.cel for check in draft.pinned_checks}
        bound = next((b for b in (*bounds.values(), _POSITIVE) if subject and _tried(subject, b) in pinned), None)
        if bound and (signed or bound is not _POSITIVE):
            origin = "stated"
        elif draft.pinned:
            bound = None
        elif signed:
            bound, origin = _POSITIVE, "guess"
        elif bounds:
            listing = "".join(f"\n- {reading}" for reading in bounds)
            message = f"Rule: {excerpt(claim.words, 300)}\nStatements:{listing}"
            reply = await questions.choose(draft, "check", _TASK, message, [*bounds, _OTHER])
            bound, origin, is_open = bounds.get(reply.value), reply.origin, reply.open
            draft.pin("Maintains")
        else:
            bound = None
        cel = _tried(subject, bound) if subject and bound else None
        if subject and cel:
            draft.checks.append(Check(claim.words, cel, subject.path[0] if subject.in_items else ""))
            draft.decide("check", f"`{cel}` is checked by code", origin, claim.words, f"postcondition: `{cel}`")
            if origin != "stated":
                draft.pin("Maintains", f"postcondition: `{cel}`", draft.checks[-1].facet)
        elif claim.labelled and draft.by_model:
            draft.checks.append(Check(claim.words))
            draft.decide("check", "the render attests it", origin, claim.words, "postcondition: `CEL`", open=is_open)
        elif claim.labelled:
            draft.decide("check", "nothing checks it", origin, claim.words, "postcondition: `CEL`", open=is_open)
            draft.warn("unchecked", claim.line, "no model renders this node, so none can attest this. Write it in CEL.")
    for check in draft.pinned_checks:
        if all(check.cel != other.cel for other in draft.checks):
            draft.checks.append(check)
            draft.decide("check", f"`{check.cel}` is checked by code", "stated", f"postcondition: `{check.cel}`")


def _unlabelled(draft: Draft) -> Iterator[Postcondition]:
    """Rules among the descriptions. Beside exact forms they cost no call, so only code reads them."""
    for part in draft.parts.values():
        for field in part.fields:
            if not field.loose and _NOT_NEGATIVE.search(field.words) and all(b.line != field.line for b in part.prose):
                yield Postcondition(field.words, field.line, part, labelled=False)
        for block in [*part.prose, *(draft.contract.section("Invariants") if not part.name else ())]:
            for sentence in sentences(block.text):
                if _NOT_NEGATIVE.search(sentence):
                    yield Postcondition(sentence, block.line, part, labelled=False)


def _subjects(draft: Draft) -> Iterator[_Subject]:
    for part in draft.parts.values():
        for path, schema, optional in _typed(part):
            if isinstance(kind := schema.get("type"), str) and "enum" not in schema:
                yield _Subject(part.path + path, kind, optional or part.optional, bool(part.key))


def _typed(part: Part) -> Iterator[tuple[Path, Object, bool]]:
    # A field inside a list or an object of its own is beyond these simple checks.
    yield from ((f.path, f.schema, f.optional) for f in part.fields if f.schema and len(f.path) == 1)
    schema = part.schema or {}
    if part.name and schema.get("type") in ("string", "array") and not part.key:
        yield (), schema, False
    for name, member in schema.get("properties", {}).items():
        if isinstance(member, dict):
            yield (name,), member, name not in schema.get("required", ())


def _mentions(words: str, subject: _Subject) -> bool:
    name = stems(subject.path[-1])
    return f"`{subject.path[-1]}`" in words or (bool(name) and name <= stems(words))


def _bounds(subject: _Subject, words: str) -> Iterator[_Bound]:
    """Every simple limit that the words could state. The model only picks, so it cannot invent a figure."""
    name, plain = subject.path[-1], unquoted(words.lower())
    digits = [
        normal(float(n.replace(",", ""))) for n in re.findall(r"(?<![\w.])-?\d{1,12}(?:,\d{3})*(?:\.\d+)?", plain)
    ]
    numbers = sorted({*digits, *(n for n, word in enumerate(_NUMBER_WORDS) if re.search(rf"\b{word}\b", plain))})[:2]
    if subject.kind in ("number", "integer"):
        if len(numbers) == 2:
            low, high = numbers
            yield _Bound(f"{name} is between {low} and {high}", f"{{}} >= {low} && {{}} <= {high}", low, high + 1)
        for n in numbers if len(numbers) == 1 else ():
            yield _Bound(f"{name} is {n} or more", f"{{}} >= {n}", n, n - 1)
            yield _Bound(f"{name} is {n} or less", f"{{}} <= {n}", n, n + 1)
            yield _Bound(f"{name} is more than {n}", f"{{}} > {n}", n + 1, n)
            yield _Bound(f"{name} is less than {n}", f"{{}} < {n}", n - 1, n)
    elif subject.kind in ("string", "array"):
        unit, one = ("characters", "x") if subject.kind == "string" else ("entries", [0])
        if re.search(r"\b(?:empty|blank)\b", plain):
            yield _Bound(f"{name} is not empty", "size({}) > 0", one, one * 0)
        counted = subject.kind == "array" or "char" in plain  # "two sentences" is no length
        for n in (
            numbers if counted and len(numbers) == 1 and isinstance(numbers[0], int) and 0 < numbers[0] < 10**5 else ()
        ):
            yield _Bound(f"{name} has at most {n} {unit}", f"size({{}}) <= {n}", one * n, one * (n + 1))
            yield _Bound(f"{name} has at least {n} {unit}", f"size({{}}) >= {n}", one * n, one * (n - 1))


def _tried(subject: _Subject, bound: _Bound) -> str | None:
    """The check as CEL, if it type-checks, passes a good value and fails a bad one."""
    root, path = ("item", subject.path[1:]) if subject.in_items else ("truth", subject.path)
    value, absent = root, []
    for name in path:
        absent.append(f"!({text(name)} in {value})")
        value += f".{name}" if name.isidentifier() and name.isascii() else f"[{text(name)}]"
        absent.append(f"{value} == null")
    test = bound.test.replace("{}", value)
    cel = " || ".join([*absent, test]) if subject.optional else test

    def holds(example: Json) -> bool:
        for name in reversed(path):
            example = {name: example}
        return expression(cel).holds({root: example})

    try:
        return cel if holds(bound.passes) and not holds(bound.fails) else None
    except Rejected:
        return None
