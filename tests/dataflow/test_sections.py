"""`in sections of`: where a text is cut, and what an edit then costs."""

import random

import pytest


@pytest.fixture
def library(project):
    project.gateway("library")
    need = "each `items` from `library` in sections of `text`"
    project.node("reading", requires=[need], maintains=["`section` = `item`"])
    return project


async def sections_of(library, text):
    async with library.open() as r:
        assert (await r.ingest("library", {"id": "doc", "text": text})).failed == []
        return [truth["section"] for truth in r.truth("reading").values()]


def paragraphs(rng, count):
    return [" ".join(f"w{rng.randrange(5000)}" for _ in range(rng.randint(20, 120))) + "." for _ in range(count)]


async def test_sections_follow_headings_and_know_their_page(library):
    text = "---\ntitle: Terms\n---\nIntro.\n\n# A\n\n## Notes\nOne.\n\n```\n# code\n```\n\n"
    text += "\f## Notes\nTwo.\n\nLast\n====\nEnd."
    found = await sections_of(library, text)
    assert sorted((s["page"], s["heading"], s["text"]) for s in found) == [
        (1, "", "---\ntitle: Terms\n---\nIntro."),
        (1, "Notes", "# A\n\n## Notes\nOne.\n\n```\n# code\n```"),
        (2, "Last", "Last\n====\nEnd."),
        (2, "Notes", "## Notes\nTwo."),
    ]


@pytest.mark.parametrize("start", ["", "\ufeff"])
async def test_front_matter_alone_is_no_section_and_a_byte_order_mark_hides_no_heading(library, start):
    text = "---\ntitle: Terms\n---\n\n# A\n\nOne."
    assert await sections_of(library, start + text) == [{"id": "doc", "heading": "A", "text": text}]


@pytest.mark.parametrize("joint", ["\n\n", "\r\n", " ", "\n\n# Same\n\n"])
async def test_no_word_is_lost_or_cut_and_no_section_is_too_long(library, joint):
    text = joint.join(paragraphs(random.Random(1), 80) + ["the same again"] * 1500)
    found = [section["text"] for section in await sections_of(library, text)]
    assert sorted(" ".join(found).split()) == sorted(text.split())
    assert max(map(len, found)) <= 12_000


async def test_a_text_with_no_spaces_is_cut_at_its_commas(library):
    text = "".join(f"第{n}条\uff0c" for n in range(3000))
    found = [section["text"] for section in await sections_of(library, text)]
    assert sum(map(len, found)) == len(text)
    assert all(len(section) <= 12_000 and section.endswith("\uff0c") for section in found)


@pytest.mark.parametrize("headings", [0, 3, 25])
async def test_an_edited_or_added_paragraph_costs_at_most_three_renders(library, headings):
    rng = random.Random(headings)
    text = [f"## Part\n\n{p}" if headings and n % headings == 0 else p for n, p in enumerate(paragraphs(rng, 100))]
    async with library.open() as r:
        await r.ingest("library", {"id": "doc", "text": "\n\n".join(text)})
        assert len(r.truth("reading")) > 5
        for turn in range(30):
            at = rng.randrange(len(text))
            text[at if turn % 3 else 0 : at + 1 if turn % 3 else 0] = paragraphs(rng, 1)
            report = await r.ingest("library", {"id": "doc", "text": "\n\n".join(text)})
            assert 1 <= len(report.rendered) - 1 <= 3
    assert library.replays()


async def test_a_renamed_document_costs_no_call_where_only_leaves_its_name_out(project, endpoint):
    project.gateway("library")
    need = "each `items` from `library` in sections of `text` where `item.heading != 'Index'` only `text`"
    project.node("reading", requires=[need], maintains=["`gist` (string)", "`where` = `key`"])
    text = "# One\n\nFirst.\n\n# Two\n\nSecond.\n\n# Index\n\nOne, two."
    async with project.open() as r:
        await r.ingest("library", {"id": "old.md", "text": text})
        await r.ingest("library", [{"id": "old.md", "_deleted": True}, {"id": "new.md", "text": text}])
        assert sorted(truth["where"] for truth in r.truth("reading").values()) == ["new.md/One", "new.md/Two"]
        report = await r.ingest("library", {"id": "bare.md"})
        assert report.failed == ["reading[bare.md/?]"]
    assert len(endpoint.requests) == 2
    assert project.replays()


async def test_a_model_is_shown_the_key_of_a_section_once(project, endpoint):
    project.gateway("library")
    project.node("bodies", requires=["each `items` from `library`"], maintains=["`text` = `item.text`"])
    for name, producer in (("direct", "`items` from `library`"), ("keyed", "`bodies`")):
        project.node(name, requires=[f"each {producer} in sections of `text`"], maintains=["`gist` (string)"])
    async with project.open() as r:
        await r.ingest("library", {"id": "terms.md", "text": "# One\n\nFirst."})
    assert [seen.message.count("terms.md") for seen in endpoint.requests] == [1, 1]
