"""What `status`, `replay`, `why` and `eval --learn` say of a node that learns."""

from collections.abc import Iterator
from typing import Any

from reactor.cli.output import Piece, badge, count, say


def say_learning(node: str, found: dict[str, Any] | None) -> None:
    if found is None:
        return
    promise = f"{found['target'] * 100:g}%"
    if not found["learned"]:
        say((node, "bold"), f" is learning to keep {promise}, and has had {count(found['answers'], 'answer')} so far.")
        return
    low, high = found["interval"]
    say(
        (node, "bold"),
        f" has given {found['learned']:,} of {count(found['answers'], 'answer')} by itself ({found['saved']:.0%}).",
        f" By {count(found['audited'], 'audit')}, {found['agreement']:.1%} of its answers",
        f" agree with the model ({low:.1%} to {high:.1%}), against a promise of {promise}.",
    )
    if not found["met"]:
        say(badge("warning"), f": that is under the promise, so `{node}` asks the model about everything for now.")


def say_hindsight(found: dict[str, Any]) -> None:
    node, promise, left_out = found["node"], f"`learn`: {found['target'] * 100:g}%", found["leftOut"]
    if not found["answers"]:
        say(f"`{node}` has no answers of its model's to go by. Run it on some items first.")
    elif not found["learned"]:
        say(f"With {promise}, `{node}` would have saved none of {count(found['answers'], 'call')}.")
        say("It asks about everything at first, and wherever like inputs have had unlike answers.")
    else:
        say(f"With {promise}, `{node}` would have saved {_saved(found)}, audits included.")
        say(f"{found['wrong']:,} answers would not have been the model's, so {found['agreement']:.1%} would agree.")
    if left_out["learned"]:
        easy = count(left_out["learned"], "learned answer")
        say(badge("note"), f": this leaves out {easy}. Those are the easy ones, so it understates the saving.")
    if left_out["repeated"]:
        say(badge("note"), f": this leaves out {count(left_out['repeated'], 'repeated request')}, which cost no call.")
    if left_out["other"]:
        others = count(left_out["other"], "truth")
        say(badge("note"), f": this leaves out {others} that the latest model did not give for the inputs that stand.")


def cases_of(hop: dict[str, Any]) -> Iterator[list[Piece]]:
    """A line for each case that a hop was learned from, or that its model was shown."""
    from reactor.core.jsonvalue import brief

    learned = hop.get("learned")
    if learned:
        yield [
            ("risk: ", "magenta"),
            f"predictions this clear differ from the model {learned['risk']:.1%} of the time",
        ]
    for case in learned["nearest"] if learned else hop.get("examples", ()):
        said = f"{brief(case['text'], 70)} → {brief(case['answer'], 80)}" if case["answer"] else "since pruned"
        facts = [f"#{case['seq']}", *["corrected"] * case["corrected"]]
        facts += [f"{case['similarity']:.2f} alike"] if learned else []
        yield [
            ("like " if learned else "shown ", "magenta"),
            f"{case['key']}: {said}",
            ("  " + "  ".join(facts), "dim"),
        ]


def _saved(found: dict[str, Any]) -> str:
    return f"{found['learned']:,} of {count(found['answers'], 'call')} ({found['saved']:.0%})"
