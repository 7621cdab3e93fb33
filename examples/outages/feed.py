"""Plays a made-up feed. Each poll gets the next line of `polls.jsonl`, and the last line stays."""

import json
from pathlib import Path


def fetch(poll):
    polls = Path(__file__).with_name("polls.jsonl").read_text(encoding="utf-8").splitlines()
    played = min(int(poll.cursor or 0) + 1, len(polls))
    return {"items": json.loads(polls[played - 1]), "cursor": str(played)}
