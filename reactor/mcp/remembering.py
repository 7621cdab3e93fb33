"""The tools of the reasoning memory, with the names, arguments and result keys of FlowScript's server."""

from typing import Annotated, Literal

from reactor.core.jsonvalue import Json, Object
from reactor.core.notes import NodeType, RelationType
from reactor.memory.memory import Memory
from reactor.memory.recall import BUDGET
from reactor.planner.trials import Trial
from reactor.queries.questions import Questions

_Node = Annotated[str, "A reasoning node's id, the start of its id, or its exact content."]
_State = Literal["decided", "blocked", "exploring", "parked", "parking"]
_DONE = {"success": True}


class Remembering:
    def __init__(self, memory: Memory, questions: Questions) -> None:
        self._memory, self._questions = memory, questions

    async def add_node(self, content: Annotated[str, "One sentence."], type: NodeType = "thought") -> Object:
        """Records a piece of reasoning, and gives its `node_id`. Use `question` for something to be decided. Adding
        the same again keeps it fresh, and makes no copy."""
        return _DONE | _node(await self._note(op="add", content=content, type=type))

    async def add_alternative(self, question_id: _Node, content: Annotated[str, "The option."]) -> Object:
        """Adds an option to a question. To choose it, give it the state `decided`."""
        return _DONE | _node(await self._note(op="add", content=content, type="alternative", question=question_id))

    async def relate_nodes(
        self,
        source_id: _Node,
        target_id: _Node,
        type: Annotated[RelationType, "With `causes` and `derives_from`, the source is what came first."],
        axis: Annotated[str | None, "What a tension trades off, such as `cost vs speed`. A tension needs it."] = None,
    ) -> Object:
        """Links two reasoning nodes. Record a contradiction as a `tension`, and keep both sides."""
        made = await self._note(op="relate", source=source_id, target=target_id, type=type, axis=axis)
        return _DONE | {name: made[name] for name in ("type", "source", "target")} | ({"axis": axis} if axis else {})

    async def set_state(
        self,
        node_id: _Node,
        state: _State,
        rationale: Annotated[str | None, "Needed for `decided`."] = None,
        reason: Annotated[str | None, "Needed for `blocked`."] = None,
        why: Annotated[str | None, "Needed for `parked`."] = None,
        until: Annotated[str | None, "When to take up what is `parked`."] = None,
        on: Annotated[str | None, "The date of a decision, if not today."] = None,
        since: Annotated[str | None, "The date of a blocker, if not today."] = None,
    ) -> Object:
        """Marks a reasoning node as decided, blocked, being explored or parked."""
        given = {"rationale": rationale, "reason": reason, "why": why, "until": until, "on": on, "since": since}
        fields = {name: value for name, value in given.items() if value}
        made = await self._note(op="mark", node=node_id, state=_stored(state), fields=fields)
        return _DONE | {"node_id": made["node_id"], "state": state}

    async def remove_state(
        self, node_id: _Node, states: Annotated[list[_State] | None, "With none, all of them."] = None
    ) -> Object:
        """Takes states off a reasoning node, as when a blocker is resolved."""
        return _DONE | await self._note(op="clear", node=node_id, states=[_stored(state) for state in states or ()])

    async def query_why(self, node_id: _Node) -> Object:
        """Follows the causes of a reasoning node back to their root. It also takes the name of a project's node."""
        return await self._questions.why(node_id)

    async def query_what_if(self, node_id: _Node) -> Object:
        """Lists what follows from a reasoning node, and the tensions there. It also takes the name of a project's
        node."""
        return await self._questions.what_if(Trial(node_id))

    async def query_tensions(self, axis: Annotated[str | None, "Only those on this axis."] = None) -> Object:
        """Lists the recorded trade-offs and contradictions, by axis."""
        return await self._memory.tensions(axis)

    async def query_blocked(self) -> Object:
        """Lists blocked reasoning, failed renders and pending approvals, with what each holds up."""
        return await self._memory.blocked()

    async def query_alternatives(self, question_id: _Node) -> Object:
        """Compares the options of a question, and says which was chosen and for what reason."""
        return await self._memory.alternatives(question_id)

    async def search_nodes(
        self, query: Annotated[str, "Words to look for."], type: NodeType | None = None, limit: int = 20
    ) -> Object:
        """Finds reasoning nodes by their content, best first, and gives their ids."""
        found = self._memory.search(query, type, limit)
        matches = [_node(match) | {"states": match.get("states", [])} for match in found["matches"]]
        return _DONE | {"matches": matches, "count": len(matches), "total_matches": found["total"]}

    async def get_memory(
        self,
        format: Literal["flowscript", "json"] = "flowscript",
        max_tokens: Annotated[int | None, "In notation, keep to the most lasting reasoning that fits."] = None,
    ) -> str:
        """Gives the reasoning memory, in FlowScript's notation or as its JSON."""
        if format == "json":
            return self._memory.export("json")
        notation = self._memory.export("fs") if max_tokens is None else self._memory.recall(max_tokens)["text"]
        return notation or "(empty memory)"

    async def save_memory(self) -> Object:
        """Confirms that the memory is saved. Every change is signed and on disk once its tool returns, so this is
        never needed."""
        return _DONE | {"saved": True} | self._memory.status()

    async def session_start(self, max_tokens: Annotated[int, "The budget of the summary."] = BUDGET) -> Object:
        """Call once as you begin. Gives a summary of earlier reasoning, with the open blockers and tensions."""
        found = await self._memory.start(max_tokens)
        counts = {"garden": _garden(found), "tier_counts": found["tiers"], "total_nodes": found["nodes"]}
        return _DONE | {name: found[name] for name in ("summary", "blockers", "tensions")} | counts

    async def session_end(self) -> Object:
        """The same as `session_wrap`."""
        return await self.session_wrap()

    async def session_wrap(self) -> Object:
        """Call once as you finish. Moves reasoning that has lain unused for a week to the archive, unless it is
        proven, and gives the counts before and after. Nothing is deleted."""
        found = await self._memory.wrap()
        counts = {f"{what}_{when}": found[when][what] for what in ("nodes", "tiers") for when in ("before", "after")}
        pruned = {"pruned_count": len(found["archived"]), "pruned_nodes": list(map(_node, found["archived"]))}
        return _DONE | counts | pruned | {"garden_after": _garden(found["after"]), "saved": True}

    async def query_audit(
        self,
        after: Annotated[str | None, "An ISO date or time, inclusive."] = None,
        before: Annotated[str | None, "An ISO date or time, inclusive."] = None,
        events: Annotated[list[str] | None, "Such as `node_create`, `state_change` or `prune`."] = None,
        nodeId: Annotated[str | None, "Only events about this reasoning node."] = None,
        sessionId: str | None = None,
        adapter: Annotated[str | None, "Only events of this agent framework."] = None,
        limit: int = 100,
        verifyChain: Annotated[bool, "Also verify the ledger."] = False,
    ) -> Object:
        """Searches the history of the memory, oldest first, as the signed ledger has it."""
        of = {"node_id": nodeId, "session_id": sessionId, "adapter": adapter}
        found = self._memory.audit(after=after, before=before, events=events or (), limit=limit, **of)
        answer = {"entries": found["entries"], "count": len(found["entries"]), "total_scanned": found["totalScanned"]}
        return _DONE | answer | ({"chain_valid": self._memory.verify()["valid"]} if verifyChain else {})

    async def verify_audit(self) -> Object:
        """Checks every hash and signature in the ledger, and names the first entry that was tampered with."""
        found = self._memory.verify()
        # FlowScript's library writes these keys in camel case, and its server in snake case.
        snake = {"".join(f"_{c.lower()}" if c.isupper() else c for c in name): found[name] for name in found}
        return _DONE | found | snake

    async def _note(self, **note: Json) -> Object:
        made: Object = (await self._memory.record([note]))["results"][0]
        return made


def _node(found: Object) -> Object:
    return {"node_id": found["id"]} | {name: found[name] for name in ("type", "content") if name in found}


def _garden(census: Object) -> Object:
    return {**census["garden"], "total": census["nodes"]}


def _stored(state: str) -> str:
    return "parking" if state == "parked" else state
