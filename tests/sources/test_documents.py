"""PDF, Word and HTML as Markdown, and mail. LibreOffice wrote the documents in `samples`."""

import io
import zlib
from email.message import EmailMessage
from pathlib import Path

import pytest
from PIL import Image
from support.evidence import command, ingest
from support.sources import age, connect

SAMPLES = Path(__file__).parent / "samples"
POLICY = """\
# Travel policy

Book every journey through the office, at least ten days before it starts, and keep each receipt until the claim has \
been paid in full. This holds in Łódź too.

\\# of nights is not limited.

\f## Limits

| Item | Most |
| --- | --- |
| Hotel \\| hostel | 120 € |
| Meals | 35 € |

\f## Not paid

- Fines
- First class"""


def sample(name):
    return (SAMPLES / name).read_bytes()


def scan():
    Image.new("L", (60, 80)).save(data := io.BytesIO(), "PDF")
    return data.getvalue()


def bomb():
    packer = zlib.compressobj()
    start, piece = (packer.compress(bytes(1 << 20)) + packer.flush(zlib.Z_FULL_FLUSH) for _ in range(2))
    return b"%PDF-1.4\n1 0 obj <</Filter/FlateDecode>> stream\n" + start + piece * 1000 + b"\nendstream endobj"


@pytest.mark.parametrize(
    ("name", "text"), [("policy.pdf", POLICY), ("policy.docx", POLICY.replace("\f", ""))], ids=["pdf", "docx"]
)
def test_a_document_keeps_its_headings_tables_and_lists(project, name, text):
    project.gateway(maintains=["#### items", "keyed by `id`", "`title` (string)", "`text` (string)"])
    assert ingest(project, name, sample(name)) == {"policy": {"id": "policy", "title": "Travel policy", "text": text}}


def test_a_section_knows_its_page_and_saving_again_moves_nothing(project):
    project.gateway()
    project.node(
        "rules", requires=["each `items` from `feed` in sections of `text`"], maintains=["`page` = `item.page`"]
    )
    ingest(project, "policy.pdf", sample("policy.pdf"))
    pages = {key.rpartition("/")[2]: truth["page"] for key, truth in command(project, "show", "rules").items()}
    assert pages == {"Travel policy": 1, "Limits": 2, "Not paid": 3}
    assert sample("policy-saved-again.pdf") != sample("policy.pdf")
    (again := project.folder / "policy.pdf").write_bytes(sample("policy-saved-again.pdf"))
    assert {d["disposition"] for d in command(project, "ingest", "feed", str(again))["dispositions"]} == {"skipped"}


def test_a_page_gives_its_words_without_scripts(project):
    project.gateway()
    page = """<meta charset="windows-1250"><title>Rules</title><script>alert(1)</script><h1>Łódź</h1>
    <p>See <a href="https://example.org/a">the <b>list</b></a>.<p hidden>Draft
    <table><tr><td>a<td>b<tr><td>1<td>2</table>"""
    text = "# Łódź\n\nSee [the list](https://example.org/a).\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"
    assert ingest(project, "rules.html", page.encode("cp1250")) == {"rules": {"id": "rules", "text": text}}


@pytest.mark.parametrize(
    ("name", "make", "words"),
    [
        ("a.pdf", lambda: sample("locked.pdf"), "a.pdf: it is locked with a password"),
        ("a.pdf", scan, "a.pdf: it holds no text, and may be a scan"),
        ("a.pdf", lambda: sample("policy.pdf")[:9000], "a.pdf: it cannot be read as a PDF"),
        ("a.pdf", bomb, "limit of 256 MiB"),
        ("a.docx", lambda: b"Dear all", "a.docx: this is not a Word document"),
        ("a.eml", lambda: b"Dear all", "a.eml: this is no mail"),
        ("a.mbox", lambda: b"", "a.mbox: it is empty"),
    ],
    ids=range(7),
)
def test_what_cannot_be_read_is_refused_by_name(project, name, make, words):
    project.gateway()
    assert words in ingest(project, name, make())


REPLY = """\
From: =?utf-8?q?=C5=81ukasz=2C_Sales?= <Sales@Example.org>
To: desk@example.org, "Mill, The" <mill@example.org>
Subject: =?iso-8859-1?q?Re=3A_Caf=E9?=
 order
Date: Mon, 2 Feb 2026 10:00:00 +0100
Message-ID: <two@example.org>
References: <one@example.org> <between@example.org>
Content-Type: multipart/mixed; boundary=b

--b
Content-Type: text/plain; charset=windows-1250; format=flowed
Content-Transfer-Encoding: quoted-printable

It came from =A3=F3d=9F,=20
broken.
--b
Content-Type: application/pdf
Content-Disposition: attachment; filename*=utf-8''fa%C3%A7ade.pdf

JVBERi0=
--b--
"""


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_mail_is_decoded(project, end):
    project.gateway()
    assert ingest(project, "m.eml", REPLY.replace("\n", end))["two@example.org"] == {
        "id": "two@example.org",
        "from": '"Łukasz, Sales" <Sales@Example.org>',
        "sender": "sales@example.org",
        "to": 'desk@example.org, "Mill, The" <mill@example.org>',
        "cc": "",
        "subject": "Re: Café order",
        "date": "2026-02-02T09:00:00Z",
        "text": "It came from Łódź, broken.",
        "attachments": ["façade.pdf"],
        "thread": "one@example.org",
    }


def test_an_mbox_gives_each_mail_and_names_the_one_that_it_cannot_read(project):
    project.gateway()
    html = EmailMessage()
    html["From"], html["Message-ID"] = "a@example.org", "<html@example.org>"
    html.set_content("<p>Only <i>HTML</i></p>", subtype="html")
    mails = [
        b"Message-ID: <one@example.org>\n\n>From here on\nFrom the top\n",
        bytes(html),
        b"From: b@example.org\n\n\xe9\n",
    ]
    (box := project.write("in/all.mbox", "")).write_bytes(
        b"".join(b"From a Mon Feb  2 10:00:00 2026\n%b\n" % m for m in mails)
    )
    age(box)
    connect(project, {"type": "folder", "dir": "in"})
    (fault,) = command(project, "run")["sourceErrors"]
    assert fault["error"].startswith("all.mbox:16: this is not UTF-8 text")
    texts = {key: item["text"] for key, item in command(project, "show", "feed")["items"].items()}
    assert texts == {"one@example.org": "From here on\nFrom the top", "html@example.org": "Only HTML"}


@pytest.mark.parametrize(("end", "encoding"), [("\r\n", "utf-8-sig"), ("\r", "utf-8"), ("\r\n", "utf-16")])
def test_an_mbox_that_an_editor_saved_keeps_its_mails_apart(project, end, encoding):
    project.gateway()
    box = "".join(f"From a Mon Feb  2 10:00:00 2026\nMessage-ID: <{key}@x>\n\nCafé\n\n" for key in "ab")
    items = ingest(project, "all.mbox", box.replace("\n", end).encode(encoding))
    assert {key: item["text"] for key, item in items.items()} == {"a@x": "Café", "b@x": "Café"}


def test_each_format_gives_the_same_by_every_way_in(project):
    files = {name: sample(name) for name in ("accounts.ods", "accounts.xlsx", "policy.pdf", "policy.docx")}
    files |= {"m.eml": REPLY.encode(), "page.html": b"<h1>Rules</h1>"}
    names = {name: name.replace(".", "-") for name in files}
    for name, node in names.items():
        project.gateway(f"{node}-sent")
        project.gateway(f"{node}-polled")
        (path := project.write(f"{node}/{name}", "")).write_bytes(files[name])
        age(path)
    project.configure(
        gateways=[{"node": f"{n}-polled", "connector": {"type": "folder", "dir": n}} for n in names.values()]
    )
    assert command(project, "run")["ok"]
    with project.serving() as service:
        for name, node in names.items():
            service.post(f"/trigger/{node}-sent?name={name}", files[name])
        project.cli("ingest", "policy-pdf-sent", SAMPLES / "policy.pdf", "--snapshot")
    for node in names.values():
        assert command(project, "show", f"{node}-sent") == command(project, "show", f"{node}-polled") != {"items": {}}
    assert command(project, "replay")["ok"]
