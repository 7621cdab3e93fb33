"""What a render is told of the memory, and what its commit adds to it. Neither is part of any memo key."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import msgspec

from reactor.core.clock import Clock, read_instant
from reactor.core.errors import ReactorError, StateError
from reactor.core.jsonvalue import Object, text
from reactor.core.logs import log
from reactor.core.notes import LONGEST, MOST_NOTES, Add, Notes, address, read_notes
from reactor.core.plan import Node, Recall
from reactor.core.records import Receipt, Remembered, Unit
from reactor.core.render import Choice, Outcome, Render, RenderBody, Rendered
from reactor.engine.commit import Commit
from reactor.engine.program import Program
from reactor.ledger.memory import Store
from reactor.ledger.memory_tables import decode_revision
from reactor.ledger.reader import Reader
from reactor.ledger.writer import Writer
from reactor.memory.editor import Editor, provenance
from reactor.memory.extraction import GUIDE, SCHEMA, notes_from
from reactor.memory.recall import recall

_MEMBER = "_reasoning"
_WORDS = f"In `{_MEMBER}`, record only what you weighed for this answer.\n{GUIDE}"


def remembering(program: Program, ledger: Writer, clock: Clock) -> Program:
    """`program` with each commit recording its reasoning, and recall for the nodes that ask for it."""

    def observe(commit: Commit) -> None:
        _record(ledger, commit.world.nodes[commit.receipt.node], commit.receipt, commit.hash, commit.rendered)

    recalling = {
        node.name: Recalling(program.bodies[node.name], node, node.memory, ledger.read, clock)
        for node in program.plan.nodes
        if node.memory and node.name in program.bodies
    }
    return replace(program, bodies={**program.bodies, **recalling}, observers=(observe, *program.observers))


@dataclass(frozen=True, slots=True)
class Recalling:
    """Gives a body its recall as plain text, so that it can run anywhere."""

    body: RenderBody
    node: Node
    budget: Recall
    ledger: Reader
    clock: Clock

    async def __call__(self, render: Render) -> Outcome:
        context, words = render.context, self.node.words
        item = text(context.item)[:1000] if context.item else ""
        query = " ".join([context.key or "", self.node.name, item, words.get("Goal", words.get("Maintains", ""))])
        found = recall(Store(self.ledger), self.clock.now(), self.budget.tokens, self.budget.strategy, query)
        return await self.body(replace(render, context=replace(context, recall=found["text"])))


class Reasoning:
    """A model's body, asked for its reasoning as one more member."""

    def __init__(self, node: Node, body_for: Callable[[Node], RenderBody]) -> None:
        members = node.schema.get("properties") or {"text": {"type": "string"}}
        required = [*node.schema.get("required", () if node.schema.get("properties") else members), _MEMBER]
        schema = node.schema | {"properties": members | {_MEMBER: SCHEMA}, "required": required}
        self._body = body_for(
            msgspec.structs.replace(node, schema=schema, words=node.words | {"Reasoning": _WORDS}, memory=None)
        )

    async def __call__(self, render: Render) -> Outcome:
        result = await self._body(render)
        if not isinstance(result, Rendered) or not isinstance(result.output, dict):
            return result
        output = dict(result.output)
        notes = notes_from(output.pop(_MEMBER, None))
        return replace(result, output=output, notes=(*result.notes, *notes))


def _record(ledger: Writer, node: Node, receipt: Receipt, receipt_hash: str, rendered: Rendered | None) -> None:
    """Runs in the receipt's transaction, so it raises only where the ledger cannot be written."""
    if node.derived or not (receipt.status == "rendered" or receipt.retired):
        return
    notes = [*rendered.notes, *_choices(rendered.choices)][:MOST_NOTES] if rendered else []
    if receipt.reuses and (earlier := ledger.read.filed("memory", receipt.reuses)) and earlier.data:
        notes = decode_revision(earlier.data).notes
    owner = str(Unit(node.identity, receipt.key))
    if not notes and not Store(ledger.read).blocked(owner):
        return
    unit, now = str(receipt.unit), read_instant(receipt.as_of)
    assert now
    by, subjects = provenance(unit, now, "ledger", receipt.seq), (unit, receipt.key) if receipt.key else (unit,)
    editor = Editor(ledger, now, by, owner, subjects)
    _take(editor, notes, receipt.unit)
    editor.settle()
    editor.revision.notes = notes if receipt.memo else []
    editor.save(Remembered("render", receipt=receipt_hash, node=receipt.node, key=receipt.key))


def _take(editor: Editor, notes: Sequence[Object], unit: Unit) -> None:
    for plain in notes:
        try:
            (note,) = read_notes([plain])
            if unit.key and isinstance(note, Add) and note.type == "question":
                # Every instance asks in the same words, so the question says whose it is.
                asked = editor.take(Add(f"{unit}: {note.content}", "question"))
                editor.alias(asked["id"], note.content, address({"type": "question", "content": note.content}))
            else:
                editor.take(note)
        except StateError:
            raise
        except ReactorError as error:
            log.warning("A note of `%s` was left out. %s", unit, error)


def _choices(choices: Iterable[Choice]) -> list[Object]:
    """Of several choices at one fork, as in a loop, the last stands."""
    gathered: list[Object] = []
    notes = Notes(gathered)
    for choice in {choice.question: choice for choice in choices}.values():
        with suppress(ReactorError):
            question = notes.question(choice.question[:LONGEST])
            options = {o: notes.alternative(question, o[:LONGEST]) for o in (*choice.options, choice.chosen) if o}
            if choice.chosen:
                reason = f"{choice.reason} (by {choice.by})" if choice.reason else f"chosen by {choice.by}"
                notes.decide(options[choice.chosen], reason[:LONGEST])
    return gathered
