"""`quote of`: a field whose words must stand in an input."""

import random

import pytest

from reactor import ReactorError

TEXT = "Refunds take 1.5 days.\nThe clerk said “It’s  illegal” to Frau Weiß in the café. 返金は三日です。"
QUOTE = "`quote` (quote of `item.text`): the words that say so"


def reader(project, *fields, need="each `items` from `feed`", **sections):
    project.gateway()
    return project.node("reader", requires=[need], maintains=fields or [QUOTE], **sections)


async def test_spacing_case_and_quotation_marks_are_forgiven_and_nothing_else(project, endpoint):
    reader(project, QUOTE, "`length` = `size(truth.quote)`")
    stored = {
        "refunds TAKE": "Refunds take",
        '"days. The clerk"': "days.\nThe clerk",
        'said "it\'s illegal"': "said “It’s  illegal”",
        "WEISS in the cafe\u0301": "Weiß in the café",
        "三日": "三日",
    }
    refused = ["legal", "take 1", "5 days", "the cafe", "Refunds … days", "Refunds take 2.5 days", "", '" "']
    endpoint.script = lambda seen: {"quote": seen.inputs["feed.items"]["says"][0]}
    async with project.open() as r:
        await r.ingest("feed", [{"id": n, "text": TEXT, "says": [s]} for n, s in enumerate([*stored, *refused])])
        assert r.truth("reader") == {str(n): {"quote": s, "length": len(s)} for n, s in enumerate(stored.values())}
    assert endpoint.requests[0].schema["properties"] == {"quote": {"type": "string"}}
    assert project.replays()


async def test_a_quote_does_not_end_inside_a_contraction_nor_begin_at_a_soft_hyphen(project, endpoint):
    reader(project)
    text, said = "You can’t park in the owner’s bay. It is il\u00adlegal.", ["You can", "legal", "the owner", "illegal"]
    endpoint.script = lambda seen: {"quote": seen.inputs["feed.items"]["id"]}
    async with project.open() as r:
        await r.ingest("feed", [{"id": words, "text": text} for words in said])
        assert r.truth("reader") == {"the owner": {"quote": "the owner"}, "illegal": {"quote": "il\u00adlegal"}}


async def test_the_repair_names_the_quote_that_failed_in_a_list_or_a_collection(project, endpoint):
    fields = "`lines` (list of quote of `item.text`)", "`aside` (quote of `item.text`, optional)", "`claims` (list)"
    reader(
        project, *fields, "`claims.why` (quote of `item.text`)", "#### facts", "keyed by `id`", "`id` (string)", QUOTE
    )

    def answer(words):
        facts = [{"id": "a", "quote": words}]
        return {"lines": ["THE CLERK", words], "aside": None, "claims": [{"why": words}], "facts": facts}

    endpoint.answers(answer("made up"), answer("refunds"))
    async with project.open() as r:
        await r.ingest("feed", {"id": "t", "text": TEXT})
        for field in ("lines[1]", "claims[0].why", "facts.a.quote"):
            assert f'the quote `{field}`, \\"made up\\", is not in `item.text`' in endpoint.requests[1].message
        assert [quote["quote"] for quote in (await r.why("reader", "t"))["quotes"]] == [
            *("Refunds", "Refunds", "The clerk", "Refunds")
        ]
        assert [q["field"] for q in (await r.why("reader", "t", field="claims"))["quotes"]] == ["claims[0].why"]
        with pytest.raises(ReactorError, match="is not in"):
            await r.correct("reader", {"aside": "never said"}, key="t")
        await r.correct("reader", {"aside": "frau weiss"}, key="t")
        assert r.truth("reader", "t")["aside"] == "Frau Weiß"
        endpoint.answers(answer("made up"))
        assert (await r.ingest("feed", {"id": "t", "text": "Something else"})).failed
        assert (await r.why("reader", "t", field="aside"))["quotes"][0]["after"].startswith(" in the café")
    assert project.replays()


@pytest.mark.parametrize("operators", ["", " in sections of `text`", " in sections of `text` only `text`"])
def test_why_shows_a_quote_in_its_passage_with_its_page(project, endpoint, operators):
    reader(project, "`quote` (quote of `item.text`, optional)", need="each `items` from `feed`" + operators)
    endpoint.script = lambda seen: {"quote": "within 30 days" if "30" in seen.inputs["feed.items"]["text"] else None}
    text = "# Scope\n\nAll goods.\n\n\f# Refunds\n\nAsk at the desk.\n\n\fYou are paid within\n30 days, in cash."
    project.ingest("feed", {"id": "policy", "text": text})
    (key,) = (key for key, truth in project.show("reader").items() if truth)
    (quote,) = project.cli("why", "reader", "--key", key, "--json").json["quotes"]
    assert (quote["page"], quote["heading"]) == (3, "Refunds" if operators else None)
    project.cli("prune", "--older-than", "1ms")
    printed = project.cli("why", "reader", "--key", key).out
    assert "page 3" in printed
    assert "You are paid »within 30 days«, in cash." in printed


async def test_a_quote_may_be_of_a_lookup_or_of_a_collection_that_is_read_in_parts(project, endpoint):
    project.gateway("notes")
    project.gateway()
    lookup = "`items` from `notes` where `item.about == this.id`"
    quoting = ['`quote` (quote of `inputs["notes.items"].text`)']
    project.node("looked", requires=["each `items` from `feed`", lookup], maintains=quoting)
    project.node("gist", requires=["`items` from `notes` in parts"], maintains=quoting)

    def first_words(seen):
        first = next(iter(seen.inputs["notes.items"].values()))
        return {"quote": first.get("quote") or first["text"].partition(".")[0].upper()}

    endpoint.script = first_words
    async with project.open() as r:
        notes = [{"id": f"n{n}", "about": f"t{n}", "text": f"Note {n}. " + "more " * 150} for n in range(30)]
        assert not (await r.ingest("notes", notes)).failed
        assert len(endpoint.requests) > 2
        (quote,) = (await r.why("gist"))["quotes"]
        assert quote["quote"] == f"Note {quote['within'][0][1:]}"
        await r.ingest("feed", {"id": "t7"})
        assert (await r.why("looked", "t7"))["quotes"][0]["within"] == ["n7"]
        endpoint.answers({"quote": "Note 7"})
        assert (await r.ingest("feed", {"id": "t8"})).failed == ["looked[t8]"]
    assert project.replays()


@pytest.mark.parametrize(
    ("field", "need", "cause"),
    [
        ("`q` (quote of `text`)", "each `items` from `feed`", "quote of `item.text`"),
        ("`q` (qoute of `item.text`)", "each `items` from `feed`", "is not a type"),
        ("`q` (quote of `item.a` or `item.b`)", "each `items` from `feed`", "with one source"),
        ("`q` (quote of `item.text`)", "each `items` from `feed` only `title`", "`only` leaves `text` out"),
        ("`q` (quote of `item.text`)", "`items` from `feed`", "is not keyed"),
        ("`q` (quote of `inputs.fed`)", "`items` from `feed`", "there is no input"),
        ("`q` (quote of `item.text`) = `'x'`", "each `items` from `feed`", "a computed field"),
    ],
)
def test_a_quote_of_what_the_render_is_not_given_is_an_error_at_its_line(project, field, need, cause):
    reader(project, field, need=need)
    (found,) = project.diagnostics(code=1)
    assert (cause in found["message"], found["line"]) == (True, 12), found


async def test_any_run_of_words_is_found_however_it_is_spaced_and_cased(project):
    reader(project)
    chance, words = random.Random(1), ["a", "ab", "Straße", "İz", "ﬁn", "“so”", "it's", "1.5", "é", "(b)", "«c»"]
    items = []
    for n in range(150):
        run = chance.choices(words, k=8)
        start = chance.randrange(8)
        said = "  ".join(run[start : chance.randint(start + 1, 8)]).replace("“", '"').replace("'", "\u2019")
        items.append({"id": n, "text": "".join(w + chance.choice([" ", "\n", "\xa0 "]) for w in run), "said": said})
    async with project.open(renders={"reader": lambda seen: {"quote": seen.item["said"].upper()}}) as r:
        assert not (await r.ingest("feed", items)).failed
        assert all(r.truth("reader", item["id"])["quote"] in item["text"] for item in items)
    assert project.replays()
