"""The commands that explain."""

import re
from pathlib import Path
from typing import Annotated, Any, TypeAlias

import typer

from reactor.cli.command import KeyOption, NodeArgument, Shared
from reactor.cli.learning import cases_of
from reactor.cli.output import Piece, count, emit, say, spent, table, when
from reactor.cli.reasoning import named
from reactor.cli.run import Encoding

Object: TypeAlias = dict[str, Any]
Field = Annotated[str | None, typer.Option(metavar="PATH", help="Only this part of the truth, as in `text.line`.")]
Depth = Annotated[int | None, typer.Option("--depth", "--max-depth", min=0, help="Follow no more hops than this.")]
_VALUE = 100  # characters
_DEEPEST = 12  # levels of indentation
_LISTED, _FIRINGS = 5, 20
_VERBS = {
    "renders": ("will render", "green"),
    "reuses": ("will reuse", "green"),
    "retires": ("will retire", "cyan"),
    "fails": ("will fail", "red"),
}


def why(
    shared: Shared,
    node: NodeArgument,
    key: KeyOption = None,
    field: Field = None,
    at: Annotated[str | None, typer.Option(metavar="RECEIPT", help="Explain that receipt, or the truth then.")] = None,
    depth: Depth = None,
) -> None:
    """Trace a truth's last change back to the evidence or edit behind it."""
    import asyncio

    from reactor.queries.questions import Questions

    found = asyncio.run(Questions(shared.project()).why(node, key, field, at, depth))
    (emit if shared.json else _print_why)(found)


def what_if(
    shared: Shared,
    node: Annotated[
        str | None, typer.Argument(help="The node that changes. With none, the contracts as they are now.")
    ] = None,
    file: Annotated[str | None, typer.Argument(help="Evidence for it, as for `ingest`.")] = None,
    data: Annotated[
        str | None, typer.Option("--data", "--evidence", metavar="JSON|FILE", help="Evidence, inline or in a file.")
    ] = None,
    contract: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="An edited copy of a contract, or a new one.")
    ] = None,
    key: KeyOption = None,
    field: Annotated[str | None, typer.Option(metavar="FACET", help="Only this facet changes.")] = None,
    select: Annotated[str | None, typer.Option(metavar="JSONPATH", help="Where the items are.")] = None,
    snapshot: Annotated[bool, typer.Option("--snapshot", help="These are all the items.")] = False,
    format: Annotated[str | None, typer.Option(help="json, csv, yaml or text, where the name doesn't tell.")] = None,
    encoding: Encoding = None,
    depth: Depth = None,
) -> None:
    """Show what a change would render, and what that would cost. Nothing is changed."""
    import asyncio
    import os
    from functools import partial

    from reactor.cli.calls import load
    from reactor.core.errors import UsageError
    from reactor.planner.trials import Trial, read_contract
    from reactor.queries.questions import Questions
    from reactor.sources.evidence import read_evidence

    if file is not None and data is not None:
        raise UsageError("Give the evidence as a file or with --data, not both.")
    if file and file.lower().endswith(".prose.md"):
        contract, file = [Path(file), *(contract or ())], None
    if node and node.lower().endswith(".prose.md") and file is None:
        contract, node = [Path(node), *(contract or ())], None
    if data and (data.startswith("@") or data == "-" or os.path.isfile(data)):  # noqa: PTH113 (JSON may be too long a name)
        file = data.removeprefix("@")
    sent = load(file) if file is not None else None if data is None else (os.fsencode(data), "--data")
    read = partial(read_evidence, select=select, format=format, encoding=encoding, partial=True)
    evidence = partial(read, *sent) if sent else None
    contracts = {str(path.absolute()): read_contract(path) for path in contract or ()}
    trial = Trial(node, key, field, evidence, snapshot, contracts, depth)
    (emit if shared.json else _print_what_if)(asyncio.run(Questions(shared.project()).what_if(trial)))


def _print_why(found: Object) -> None:
    if "hops" not in found:
        _print_chain(found)
        return
    hops = {hop["id"]: hop for hop in found["hops"]}
    if hops:
        _print_hops(hops)
        say()
        say(f"This change cost {spent(found['cost'])}, over {count(len(hops), 'hop')}.")
    else:
        say((found["node"], "bold"), " has no truth.")
    _print_quotes(found["quotes"])
    _print_corrections(found["corrections"])
    if found["not_rendered"]:
        say()
        say(("Since then" if hops and found["hops"][0]["status"] == "rendered" else "Why not", "bold"))
    for note in found["not_rendered"]:
        colour = "red" if note["cause"] == "failed" else ""
        say("  ", note["node"], " ", (note["reason"], colour), (f"  #{note['seq']}" if note["seq"] else "", "dim"))


def _print_quotes(quotes: list[Object]) -> None:
    if quotes:
        say()
        say(("Quotes", "bold"))
    for quote in quotes:
        places = [quote["source"], *map(str, quote["within"] or ()), quote["heading"]]
        places += [quote["page"] and f"page {quote['page']}"]
        say("  ", (quote["field"], "cyan"), f" in {', '.join(filter(None, places))}")
        before, words, after = (re.sub(r"\s+", " ", quote[part] or "") for part in ("before", "quote", "after"))
        say("    ", (before, "dim"), (f"»{words}«", "bold"), (after, "dim"))


def _print_corrections(corrections: list[Object]) -> None:
    from reactor.core.jsonvalue import brief

    if corrections:
        say()
        say(("Corrections", "bold"))
    for one in corrections:
        said = f" {one['by']} {'confirmed' if one['confirmed'] else 'set'} {brief(one['values'], _VALUE)}"
        state = one["state"], "green" if one["state"] == "standing" else "yellow"
        say("  ", state, said, f": {one['note']}" * bool(one["note"]), (f"  #{one['seq']}", "dim"))


def _print_what_if(found: Object) -> None:
    tree = found["impact_tree"]
    below = [*tree["direct_consequences"], *tree["indirect_consequences"]]
    if "certain" in found:
        say(("If " + found["source"]["content"], "bold"))
        _print_renders(found, [*found["at_source"], *below])
        if found["not_polled"]:
            names = ", ".join(f"`{name}`" for name in found["not_polled"])
            say(("Not counted: ", "yellow"), f"whatever {names} would bring. Only folders and static items were read.")
    else:
        say(*named(found["source"]))
        for item in sorted(below, key=lambda item: item["depth"]):
            arrow = "=> " if item["relationship"] == "temporal" else "-> "
            say("  " * min(item["depth"], _DEEPEST), (arrow, "dim"), *named(item))
        if not below:
            say("Nothing is recorded as following from it.")
    for tension in found["tensions_in_impact_zone"]:
        say(*named(tension["source"]), (f" ><[{tension['axis']}] ", "yellow"), *named(tension["target"]))


def _print_renders(found: Object, items: list[Object]) -> None:
    """A row for each, but one for a node's instances where many fare alike."""
    alike: dict[tuple[bool, int, str, str, str], list[Object]] = {}
    for item in items:
        alike.setdefault(
            (not item["certain"], item["depth"], item["node"], item["outcome"], item["reason"]), []
        ).append(item)
    rows: list[list[Piece]] = []
    for (doubted, _, node, outcome, reason), group in sorted(alike.items(), key=lambda found: found[0][:2]):
        verb = ("may render", "yellow") if doubted else _VERBS[outcome]
        new = [item for item in group if item["id"].endswith("[*]")]
        known = [item for item in group if item not in new]
        for members in [known, *([item] for item in new)] if known[_LISTED:] else [[item] for item in group]:
            name = f"{node} × {len(members):,}" if members[1:] else members[0]["id"]
            each = members[0]["tokens"]
            tokens = "? tokens" if each is None else f"~{count(each * len(members), 'token')}" if each else ""
            rows.append(["", verb, name, tokens, (reason, "dim")])
    for firing in found["firings"][:_FIRINGS]:
        bound = ", ".join(f"{name} = {entity}" for name, entity in firing["bindings"].items())
        rows.append(["", ("will fire", "magenta"), firing["reflex"], "", (bound, "dim")])
    if unlisted := len(found["firings"][_FIRINGS:]):
        rows.append(["", ("will fire", "magenta"), f"{unlisted:,} more", "", ""])
    table(rows, right=(3,))
    tokens = found["tokens"]
    if not rows:
        say("Nothing would render.")
        return
    say()
    certain = f"about {count(tokens['certain'], 'token')}" if tokens["certain"] else "no tokens"
    say(
        f"{count(len(found['certain']), 'render')} for certain",
        f", {certain}." if not tokens["no_history"] or tokens["certain"] else ".",
    )
    if found["possible"]:
        most = f", up to about {count(tokens['at_most'], 'token')} in all" * (tokens["at_most"] > tokens["certain"])
        say(f"{len(found['possible']):,} more if those move what they read{most}.")
    if tokens["no_history"]:
        say(f"Not counted, since they have never called a model: {', '.join(tokens['no_history'])}.")
    if found["open"]:
        say(f"Compile has questions for the model, taken here at their defaults: {', '.join(found['open'])}.")


def _print_chain(found: Object) -> None:
    say(*named(found["target"]))
    for link in reversed(found["causal_chain"]):
        how = "derives from " if link["relationship_type"] == "derives_from" else "because "
        say("   " * min(link["depth"] - 1, _DEEPEST), ("└─ " + how, "dim"), *named(link))
    if others := found["metadata"]["total_ancestors"] - len(found["causal_chain"]):
        say(f"That is the longest chain. {count(others, 'other cause')} led to it too.")
    elif not found["causal_chain"]:
        say("Nothing is recorded as leading to it.")


def _print_hops(hops: dict[str, Object]) -> None:
    """A tree, with what caused each hop beneath it. The causes of a hop that several share are given once."""
    target = next(iter(hops.values()))
    waiting, shown = [(target, target["changes"], "", "")], set()
    while waiting:
        hop, changes, branch, indent = waiting.pop()
        causes, again = [] if hop["id"] in shown else hop["causes"], hop["id"] in shown
        shown.add(hop["id"])
        name: list[Piece] = [(hop["node"], "bold"), f" ({hop['label']}) " if "label" in hop else " "]
        say((branch, "dim"), *name, *([(f"#{hop['seq']}, as above", "dim")] if again else _headline(hop)))
        margin = (indent + ("│  " if causes else "   "), "dim")
        for change in changes:
            say(margin, *_change(change))
        for line in () if again else cases_of(hop):
            say(margin, *line)
        for thought in () if again else hop.get("reasoning", ()):
            label = "decided" if "decided" in thought else thought["type"]
            because = f" — {thought['decided']}" if thought.get("decided") else ""
            say(margin, (f"{label}: ", "magenta"), " ".join(f"{thought['content']}{because}".split())[:200])
        if not again and (unlisted := [word for word in ("changes", "causes") if hop[f"more_{word}"]]):
            say(margin, (f"… and more {' and '.join(unlisted)}", "dim"))
        indent = indent[-3 * _DEEPEST :]
        for later, cause in enumerate(reversed(causes)):
            seen = [change for change in hops[cause]["changes"] if change["path"] in hop["saw"][cause]]
            fork, stem = ("├─ ", "│  ") if later else ("└─ ", "   ")
            waiting.append((hops[cause], seen, indent + fork, indent + stem))


def _headline(hop: Object) -> list[Piece]:
    cost = hop["cost"]
    facts = [f"#{hop['seq']}", when(hop["as_of"]), *[spent(cost)] * bool(cost["calls"])]
    colour = "red" if hop.get("status") == "failed" else "" if hop["kind"] == "receipt" else "yellow"
    return [(hop["summary"], colour), ("  " + "  ".join(facts), "dim")]


def _change(change: Object) -> list[Piece]:
    from reactor.core.jsonvalue import brief

    name: list[Piece] = [(change["field"] or "the truth", "cyan"), f" ({change['label']})" if "label" in change else ""]
    if change.get("pruned"):
        return [*name, (": moved; the values are pruned", "dim")]
    if "before" in change and "after" in change:
        before, after = _contrasted(change["before"], change["after"])
        return [*name, ": ", (before, "red"), " → ", (after, "green")]
    if "after" in change:
        return [*name, ": added ", (brief(change["after"], _VALUE), "green")]
    return [*name, ": removed ", (brief(change["before"], _VALUE), "red")]


def _contrasted(before: object, after: object) -> list[str]:
    """Two long values are cut around the place where they part."""
    from reactor.core.jsonvalue import brief

    sides = [brief(value, 1 << 20) for value in (before, after)]
    shared = next((n for n, (old, new) in enumerate(zip(*sides, strict=False)) if old != new), min(map(len, sides)))
    start = max(0, shared - 20) if max(map(len, sides)) > _VALUE else 0
    return ["…" * bool(start) + side[start : start + _VALUE] + "…" * bool(side[start + _VALUE :]) for side in sides]
