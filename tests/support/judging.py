"""A desk whose tickets a scripted endpoint sorts, for the tests of corrections, trials and dear edits."""

KIND = "`kind` (one of outage, billing, other): what it is about"
TICKETS = [
    {"id": "t1", "text": "The site is down"},
    {"id": "t2", "text": "I was charged twice"},
    {"id": "t3", "text": "Nothing loads"},
    {"id": "t4", "text": "Nice logo"},
]


def triage(project, *more, kind=KIND, need="each `items` from `feed`", **sections):
    fields = [kind, "`summary` (string)", "`urgent` = `truth.kind == 'outage'`", *more]
    return project.node("triage", requires=[need], maintains=fields, **sections)


def sort(seen):
    """It misses an outage that does not say "down", unless the contract tells it more."""
    text = seen.inputs["feed.items"]["text"]
    is_outage = "down" in text or ("loads" in text and "or that fails" in seen.text)
    return {"kind": "outage" if is_outage else "billing" if "charged" in text else "other", "summary": text[:8]}


def desk(project, endpoint, **options):
    project.gateway()
    triage(project, **options)
    project.node("alarm", requires=["`triage` where `item.urgent`"], maintains=["`count` = `size(inputs.triage)`"])
    endpoint.script = sort
