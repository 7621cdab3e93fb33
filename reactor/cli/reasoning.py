"""The commands that query the reasoning graph, and how their answers read."""

from collections.abc import Callable, Coroutine
from typing import TYPE_CHECKING, Annotated, Any

import typer

from reactor.cli.command import Shared
from reactor.cli.output import Piece, count, emit, say

if TYPE_CHECKING:
    from reactor.memory.memory import Memory

_LISTED = 8


def answer(
    shared: Shared,
    ask: Callable[["Memory"], Coroutine[Any, Any, dict[str, Any]] | dict[str, Any]],
    show: Callable[[Any], None],
) -> dict[str, Any]:
    import asyncio

    from reactor.memory.memory import Memory

    asked = ask(Memory(shared.project()))
    found = asked if isinstance(asked, dict) else asyncio.run(asked)
    (emit if shared.json else show)(found)
    return found


def tensions(
    shared: Shared,
    axis: Annotated[str | None, typer.Option(help="Only those on this axis.")] = None,
    group_by: Annotated[str, typer.Option(metavar="axis|node|none")] = "axis",
) -> None:
    """List the trade-offs and contradictions in the reasoning memory."""
    answer(shared, lambda memory: memory.tensions(axis, group_by), show_tensions)


def blocked(
    shared: Shared, since: Annotated[str | None, typer.Option(metavar="DATE", help="Only those since then.")] = None
) -> None:
    """List what is blocked, failed or waiting, with what that holds up."""
    answer(shared, lambda memory: memory.blocked(since), show_blockers)


def alternatives(
    shared: Shared, question: Annotated[str, typer.Argument(help="Its id, its text, or the node that asked it.")]
) -> None:
    """Compare the options of a question, and say which was chosen."""
    answer(shared, lambda memory: memory.alternatives(question), _show_alternatives)


def named(node: dict[str, Any]) -> list[Piece]:
    """A failed or waiting render is named by its content already."""
    content = node["content"].replace("\n", " ")
    return [content] if content.startswith(node["id"]) else [content, (f" {node['id'][:8]}", "dim")]


def show_tensions(found: dict[str, Any]) -> None:
    groups = found.get("tensions_by_axis") or found.get("tensions_by_node") or {"": found.get("tensions", ())}
    for name, group in groups.items():
        if heading := name if "tensions_by_axis" in found else name and group[0]["source"]["content"]:
            say((heading, "bold"))
        for tension in group:
            operator = f" ><[{tension['axis']}] " if "axis" in tension else " >< "
            say("  " * bool(name), *named(tension["source"]), (operator, "yellow"), *named(tension["target"]))
    if not found["metadata"]["total_tensions"]:
        say("There are no tensions.")


def show_blockers(found: dict[str, Any]) -> None:
    for blocker in found["blockers"]:
        state, effects = blocker["blocked_state"], [effect["content"] for effect in blocker["transitive_effects"]]
        say(*named(blocker["node"]), (f"  since {state['since'][:10]}, {count(state['days_blocked'], 'day')}", "dim"))
        say("  ", (state["reason"], "yellow"))
        if effects:
            more = f", and {len(effects) - _LISTED:,} more" if effects[_LISTED:] else ""
            say(f"  holds up: {', '.join(effects[:_LISTED])}{more}")
    if not found["blockers"]:
        say("Nothing is blocked.")


def _show_alternatives(found: dict[str, Any]) -> None:
    say((found["question"]["content"], "bold"))
    for option in found["alternatives"]:
        say("  ", ("chosen  ", "green") if option["chosen"] else " " * 8, *named(option))
        if "rationale" in option:
            say(" " * 12, option["rationale"], (f" ({option['decided_on']})" if "decided_on" in option else "", "dim"))
        for tension in option.get("tensions", ()):
            say(" " * 12, (f"><[{tension['axis']}] ", "yellow"), *named(tension["target"]))
    if found["decision_summary"]["chosen"] is None:
        say("Nothing is decided yet.")
