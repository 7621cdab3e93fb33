"""`learn`: a node answers by itself where it can keep its promise, and keeps what the model says elsewhere."""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice

from msgspec.structs import replace

from reactor.bodies.model import unanswered
from reactor.core.errors import ModelError, Rejected
from reactor.core.jsonvalue import Object, decode, fingerprint
from reactor.core.plan import Node
from reactor.core.records import LEARNED, Learning, Lesson, Tally, Unit
from reactor.core.render import Outcome, Render, RenderBody, Rendered
from reactor.dataflow.gate import Gate
from reactor.engine.commit import Commit
from reactor.learning.casebook import Casebook
from reactor.learning.cases import KEPT, Labels, Taught, Wording, mark
from reactor.learning.embedding import MODEL, aside, prepare
from reactor.learning.index import Near
from reactor.learning.learner import NEIGHBOURS, Guess, Learner
from reactor.learning.tally import chance_of_asking, draw, followed, must_wait
from reactor.learning.vectors import Vectors
from reactor.ledger.lessons import last_learning, lessons
from reactor.ledger.reader import Filed
from reactor.ledger.writer import Writer

_NEAREST = 3  # cases that a receipt names


@dataclass(slots=True)
class _Course:
    """All that is learned under one contract, one model and one value of the inputs that all instances `share`."""

    id: str
    shared: str
    tally: Tally
    vectors: Vectors
    learner: Learner = field(default_factory=Learner)
    read_to: int = 0
    pruned: str = ""  # the hash of the last prune, when its lessons were read


@dataclass(frozen=True, slots=True)
class _Decision:
    course: _Course
    learning: Learning
    guess: Guess | None = None
    scope: str = ""


class Learns:
    """Stands before the model's `body`, which says if it `has_answered` just that request before.

    `model` is the model's name, and `manner` covers all else that can change its answers.
    """

    def __init__(
        self,
        node: Node,
        body: RenderBody,
        has_answered: Callable[[Render], Awaitable[bool]],
        book: Casebook,
        wording: Wording,
        ledger: Writer,
        *,
        model: str,
        manner: str,
        offline: bool,
    ) -> None:
        self._node, self._body, self._has_answered, self._book, self._wording = node, body, has_answered, book, wording
        self._ledger, self._model, self._manner, self._offline = ledger, model, manner, offline
        self._labels, self._gate = Labels(node), Gate(node)
        self._course: _Course | None = None
        self._decided: dict[str, _Decision] = {}
        self._owed: dict[str, _Decision] = {}  # audits whose call failed, for the next try
        self._ended, self._model_answers = asyncio.Event(), True

    async def __call__(self, render: Render) -> Outcome:
        key = render.context.key or ""
        try:
            decision = self._decided[key] = self._decided[key] if render.repair else await self._decide(render)
            if decision.guess and decision.learning.how == "learned":
                return Rendered(self._labels.answer(decision.guess.label))
            outcome = await self._body(render)
        except ModelError as error:
            return unanswered(error)
        except asyncio.CancelledError:  # it will have no receipt
            self._end(key)
            raise
        self._model_answers = isinstance(outcome, Rendered)
        return outcome

    def members(self, key: str, truth: Object | None) -> Object:
        """For the receipt of the render that has just ended. It is counted here, in the order of the ledger.

        With no `truth`, the model's answer was refused. The guess had passed the gate, so an audit has disagreed.
        """
        decision = self._decided.get(key)
        if decision is None or (truth is None and decision.learning.how != "audited"):
            return {}
        course, one, guess = decision.course, decision.learning, decision.guess
        if self._course is None or self._course.id != course.id:  # another has begun meanwhile
            return {"model": LEARNED} if one.how == "learned" else {}
        said: Object = {"model": LEARNED, "reason": LEARNED} if one.how == "learned" else {}
        if guess and one.how == "audited":
            one = replace(
                one, guess=mark(guess.label), agreed=truth is not None and guess.label == self._labels.of(truth)
            )
            if truth is not None:
                said = {"reason": f"audited, and the model {'agreed' if one.agreed else 'disagreed'}"}
        self._course.tally = followed(self._course.tally, one, self._node.learn)
        return said | {"learning": replace(one, tally=self._course.tally)}

    def observe(self, commit: Commit) -> None:
        """Keeps each new answer of the model's, also one that is taken over from a trial or from before an edit."""
        receipt, context, decision = commit.receipt, commit.work.context, self._end(commit.receipt.key)
        if decision or commit.patch or receipt.retired:
            self._owed.pop(receipt.key, None)
        if decision and not commit.patch:
            self._model_answers = False
            if decision.learning.how == "audited" and not receipt.learning:
                self._owed[receipt.key] = decision
        is_the_models = receipt.model != LEARNED if commit.rendered else receipt.model == self._model
        is_new = receipt.contract == self._node.fingerprint and not (receipt.reuses or commit.work.corrected)
        if commit.patch and is_the_models and is_new and (text := self._wording.text(context.inputs, receipt.key)):
            label, guess = self._labels.of(commit.patch.fields), decision.guess if decision else None
            checked = (guess.margin, guess.label == label) if guess else (None, False)
            course = self._course_id(self._wording.shared(context.inputs))
            lesson = Lesson(course, *checked, node=receipt.node, key=receipt.key)
            self._ledger.append(lesson, {"text": text, "answer": self._labels.answer(label)})

    async def _decide(self, render: Render) -> _Decision:
        context, key = render.context, render.context.key or ""
        course = self._course_for(self._wording.shared(context.inputs))
        asked = _Decision(course, Learning(course.id, "asked"))
        # A tick asks for the model's word anew, and a person's correction is compared with nothing else.
        if render.fresh or self._ledger.read.head("correction", Unit(self._node.name, key)):
            return asked
        if (owed := self._owed.get(key)) and (owed.course.id, owed.scope) == (course.id, render.scope):
            return owed
        await prepare(self._offline)
        new = lessons(self._ledger.read, course.id, course.read_to, KEPT)
        course.read_to = new[-1].entry.seq if new else course.read_to
        guess = await aside(partial(self._guess, course, new, self._book.news(), context.inputs, key))
        if guess is None or (not guess.nearest[0].case.corrected and await self._has_answered(render)):
            return asked
        # A guess takes no time and a call does, so guesses could run far ahead of their audits.
        while must_wait(course.tally, self._node.learn, self._open_audits()):
            self._ended.clear()
            await self._ended.wait()
        chance = chance_of_asking(course.tally, self._node.learn, guess.risk, guess.unrest)
        unanswered_audits = (one.learning.chance for one in self._owed.values() if one.course.id == course.id)
        is_blind = not self._model_answers or must_wait(course.tally, self._node.learn, unanswered_audits)
        if chance == 1 or course is not self._course or is_blind or not self._passes(guess, render):
            return _Decision(course, asked.learning, guess)
        if draw(course.id, render.scope) < chance:
            return _Decision(course, Learning(course.id, "audited", chance, guess.risk), guess, render.scope)
        nearest = tuple((near.case.seq, round(near.similarity, 2)) for near in guess.nearest[:_NEAREST])
        return _Decision(course, Learning(course.id, "learned", chance, guess.risk, nearest=nearest), guess)

    def _guess(
        self, course: _Course, new: list[Filed], take_in_corrections: Callable[[], None], inputs: Object, key: str
    ) -> Guess | None:
        """The only part that is off the engine's thread, and the only one that touches the learner."""
        take_in_corrections()
        kept = [(filed.entry, decode(filed.data)) for filed in new if filed.data]
        for (entry, data), vector in zip(kept, course.vectors.of([data["text"] for _, data in kept]), strict=True):
            course.learner.teach(Taught(entry.seq, data["text"], self._labels.of(data["answer"])), vector)
            if entry.margin is not None:
                course.learner.check(entry.margin, entry.agreed)
        if not (text := self._wording.text(inputs, key)):
            return None
        vector = MODEL.embed(text)
        corrections = (
            Near(similarity, Taught(case.seq, case.text, self._labels.of_some(case.values), True), its_vector)
            for similarity, case, its_vector in self._book.nearest(vector)
            if case.shared == course.shared
        )
        return course.learner.guess(vector, list(islice(corrections, NEIGHBOURS)))

    def _open_audits(self) -> list[float]:
        return [one.learning.chance for one in self._decided.values() if one.learning.how == "audited"]

    def _end(self, key: str) -> _Decision | None:
        self._ended.set()
        return self._decided.pop(key, None)

    def _passes(self, guess: Guess, render: Render) -> bool:
        try:
            self._gate.admit(self._labels.answer(guess.label), render.context)
        except Rejected:
            return False
        return True

    def _course_id(self, shared: str) -> str:
        return fingerprint([self._node.fingerprint, self._model, self._manner, shared])[:16]

    def _course_for(self, shared: str) -> _Course:
        """After a prune the lessons are read anew, so that those which it dropped are forgotten."""
        read, held = self._ledger.read, self._course
        pruned = prune[1] if (prune := read.head("prune", Unit(""))) else ""
        if held and (held.shared, held.pruned) == (shared, pruned):
            return held
        course, last = self._course_id(shared), last_learning(read, self._node.name)
        tally = last.learning.tally if last and last.learning and last.learning.course == course else Tally()
        vectors = Vectors(read.state, [self._node.identity, "lessons"])
        self._course = _Course(
            course, shared, held.tally if held and held.id == course else tally, vectors, pruned=pruned
        )
        return self._course
