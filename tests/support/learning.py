"""Made-up messages of a few plain kinds, and a node that sorts them, for the tests of `learn` and `examples`."""

import random
from itertools import product

TOPICS = {
    "card": ["my card has not arrived", "the new card is still not in my mailbox", "when will my card be delivered"],
    "refund": ["I want a refund", "please give me my money back", "refund this purchase to me"],
    "login": ["I forgot my password", "I cannot log in", "my password does not let me sign in"],
    "travel": ["what is the exchange rate abroad", "I need euros for my holiday", "can I buy yen for a trip"],
}
_OPENINGS = ["", "Hello,", "Hi there,", "Good morning,", "Excuse me,", "Dear bank,", "Well,"]
_ENDINGS = ["", "thanks", "please help", "it is urgent", "as I said", "again", "kind regards", "today"]
KIND = f"`kind` (one of {', '.join(TOPICS)}): what it is about"


def messages(count, start=0, topics=("card", "refund", "login")):
    """No two have one text."""
    texts = [" ".join(words).strip() for t in topics for words in product(_OPENINGS, TOPICS[t], _ENDINGS)]
    random.Random(1).shuffle(texts)
    return [{"id": f"m{start + n}", "text": text} for n, text in enumerate(texts[start : start + count])]


def kind_of(text):
    return next(kind for kind, phrases in TOPICS.items() if any(phrase in text for phrase in phrases))


def sort(seen):
    return {"kind": kind_of(seen.inputs["feed.items"]["text"])}


def sorter(project, *runtime, fields=(KIND,), requires=("each `items` from `feed`",), **sections):
    project.gateway()
    return project.node("sorter", requires=requires, maintains=fields, runtime=runtime or ["`pure`: true"], **sections)
