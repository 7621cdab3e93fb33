"""PDF, Word and HTML as Markdown, and mail. LibreOffice wrote the documents in `samples`."""

import io
import zipfile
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
    assert ingest(project, name, sample(name)) == {name: {"id": name, "title": "Travel policy", "text": text}}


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


def test_two_documents_that_differ_in_their_ending_are_two_items(project):
    project.gateway()
    names = ["policy.docx", "policy.pdf"]
    assert sorted([ingest(project, name, sample(name)) for name in names][-1]) == names
    project.gateway("kept")
    for name in names:
        (path := project.write(f"in/{name}", "")).write_bytes(sample(name))
        age(path)
    project.configure(gateways=[{"node": "kept", "connector": {"type": "folder", "dir": "in"}}])
    assert command(project, "run")["ok"] and sorted(command(project, "show", "kept")["items"]) == names


def text_of(project, name, content, *flags):
    project.gateway()
    (item,) = ingest(project, name, content, *flags).values()
    return item["text"]


def pdf(*pages, annotations=""):
    """Each page is its lines, as how far from the top each stands, and its words."""
    objects = ["<</Type/Catalog/Pages 2 0 R>>", "", "<</Type/Font/Subtype/Type1/BaseFont/Helvetica>>"]
    for page in pages:
        drawn = "".join(f"BT /F 10 Tf 60 {842 - top} Td ({words}) Tj ET\n" for top, words in page)
        objects.append(f"<</Length {len(drawn)}>>\nstream\n{drawn}endstream")
        about = f"/MediaBox[0 0 595 842]/Resources<</Font<</F 3 0 R>>>>/Annots[{annotations}]"
        objects.append(f"<</Type/Page/Parent 2 0 R{about}/Contents {len(objects)} 0 R>>")
    objects[1] = f"<</Type/Pages/Kids[{' '.join(f'{5 + 2 * n} 0 R' for n in range(len(pages)))}]>>"
    body = "".join(f"{number} 0 obj\n{content}\nendobj\n" for number, content in enumerate(objects, 1))
    return f"%PDF-1.4\n{body}trailer\n<</Root 1 0 R>>\n%%EOF"


@pytest.mark.parametrize(
    "tops",
    [
        ("Invoice 1001", "Invoice 1002"),
        ("Article 1", "Article 2"),
        ("1 May 2026", "2 May 2026"),
        ("Paid", "Due", "Paid"),
    ],
)
def test_what_only_looks_like_a_running_head_is_kept(project, tops):
    pages = [[(60, top), (400, "Words."), (800, f"- {n} -")] for n, top in enumerate(tops, 1)]
    assert text_of(project, "a.pdf", pdf(*pages)) == "\n\n\f".join(f"{top}\n\nWords." for top in tops)


def test_a_running_foot_cuts_no_sentence_in_two(project):
    pages = [[(400, words), (800, f"Mill | Page {n} of 2")] for n, words in enumerate(["Keep each", "receipt."], 1)]
    assert text_of(project, "a.pdf", pdf(*pages)) == "Mill | Page 1 of 2\n\nKeep each\n\freceipt."


def test_a_pdf_gives_its_raised_numbers_and_what_was_filled_in(project):
    fields = ["/T(a)/TU(Sum claimed)/V(120)", "/Parent<</T(Urgent)/V/Yes>>", "/T(Paid)/V/Off"]
    boxes = "".join(f"<</Subtype/Widget/Rect[0 0 9 9]{field}>>" for field in fields)
    form = pdf([(400, "At most 10) Tj /F 6 Tf 4 Ts (6")], annotations=boxes)
    assert text_of(project, "a.pdf", form) == "At most 10^6\n\nSum claimed: 120\n\nUrgent: Yes"


def docx(**parts):
    """Its XML is written with no prefix, and `val` for each attribute of that name."""
    space = "http://schemas.openxmlformats.org/wordprocessingml/2006/main"
    with zipfile.ZipFile(data := io.BytesIO(), "w") as archive:
        for name, xml in parts.items():
            spaces = f'xmlns="{space}" xmlns:w="{space}" xmlns:m="{space.replace("wordprocessingml", "math")}"'
            archive.writestr(f"word/{name}.xml", f"<{name} {spaces}>{xml.replace(' val=', ' w:val=')}</{name}>")
    return data.getvalue()


def run(words, properties=""):
    return f"<r><rPr>{properties}</rPr><t>{words}</t></r>"


def paragraph(words, properties=""):
    return f"<p><pPr>{properties}</pPr>{words if words.startswith('<') else run(words)}</p>"


def test_a_word_documents_clauses_have_the_numbers_that_word_shows(project):
    def point(words, level, number=1, more=""):
        return paragraph(words, f"<numPr><ilvl val='{level}'/><numId val='{number}'/></numPr>{more}")

    forms = [("upperRoman", "%1."), ("decimal", "%1.%2"), ("lowerLetter", "(%3)"), ("bullet", "•")]
    levels = "".join(
        f"<lvl w:ilvl='{n}'><start val='{1 if n else 4}'/><numFmt val='{form}'/><lvlText val='{text}'/></lvl>"
        for n, (form, text) in enumerate(forms)
    )
    anew = "<lvlOverride w:ilvl='0'><startOverride val='1'/></lvlOverride>"
    numbering = f"<abstractNum w:abstractNumId='0'>{levels}</abstractNum>" + "".join(
        f"<num w:numId='{n}'><abstractNumId val='0'/>{own}</num>" for n, own in ((1, ""), (2, anew))
    )
    styles = (
        "<style w:type='paragraph' w:styleId='Base'><pPr><numPr><numId val='1'/></numPr><outlineLvl val='1'/></pPr>"
    )
    styles += "</style><style w:type='paragraph' w:styleId='Ours'><basedOn val='Base'/></style>"
    body = [paragraph("Limits", "<pStyle val='Ours'/>"), point("Hotels", 1), point("Oslo", 2), point("Bed", 3)]
    body += [paragraph("Between"), point(f"<del>{run('Gone')}</del>", 1, more="<rPr><del/></rPr>"), point("Meals", 1)]
    body += [point("Rome", 2), point("Annex", 0, 2), point("Forms", 0, 2)]
    text = text_of(
        project, "a.docx", docx(document=f"<body>{''.join(body)}</body>", numbering=numbering, styles=styles)
    )
    assert text.split("\n\n") == [
        *("## IV. Limits", "IV.1 Hotels", "(a) Oslo", "- Bed", "Between"),
        *("IV.2 Meals", "(a) Rome", "I. Annex", "II. Forms"),
    ]


def test_a_word_document_gives_the_words_that_word_shows(project):
    words = f"{run('Within ')}<del>{run('30')}</del><ins>{run('60')}</ins>{run(' days, by ')}"
    words += f"<fldSimple w:instr='REF a'>{run('4.2')}</fldSimple>{run(' A note', '<vanish/>')}{run(', pay ')}"
    words += "<m:oMath><m:f><m:num><m:t>a</m:t></m:num><m:den><m:t>2</m:t></m:den></m:f></m:oMath>"
    rows = [[("Land", ""), ("Town", "")], [("Norway", "<vMerge val='restart'/>"), ("Oslo", "")]]
    rows += [[("", "<vMerge/>"), ("Bergen", "")]]
    cells = ("".join(f"<tc><tcPr>{merge}</tcPr>{paragraph(text)}</tc>" for text, merge in row) for row in rows)
    body = f"<body>{paragraph(words)}<tbl>{''.join(f'<tr>{row}</tr>' for row in cells)}</tbl></body>"
    table = "| Land | Town |\n| --- | --- |\n| Norway | Oslo |\n| Norway | Bergen |"
    assert text_of(project, "a.docx", docx(document=body)) == f"Within 60 days, by 4.2, pay (a)/(2)\n\n{table}"


@pytest.mark.parametrize(
    ("page", "text"),
    [
        ("<p>10<sup>6</sup> on the 1<sup>st</sup>", "10^6 on the 1st"),
        ("<header>Mill</header><address>Oslo</address><div># of nights</div>", "Mill\n\nOslo\n\n\\# of nights"),
        ("<table><tr><td><p>Dear all<p>Welcome</table>", "Dear all\n\nWelcome"),
        (
            "<table><caption>Rates</caption><tr><td>a<tr><td>1<td>2</table>",
            "Rates\n\n| a |  |\n| --- | --- |\n| 1 | 2 |",
        ),
        ("<table><tr><td>a<td>b</tr><div>Stray</div></table>", "a\n\nb\n\nStray"),
        ("<table><tr><td colspan=999999999>a<td>b</table>", "a\n\nb"),
    ],
    ids=range(6),
)
def test_a_pages_words_keep_their_sense(project, page, text):
    assert text_of(project, "a.html", page) == text


def test_a_page_gives_its_words_without_scripts(project):
    project.gateway()
    page = """<meta charset="windows-1250"><title>Rules</title><script>alert(1)</script><h1>Łódź</h1>
    <p>See <a href="https://example.org/a">the <b>list</b></a>.<p hidden>Draft
    <table><tr><td>a<td>b<tr><td>1<td>2</table>"""
    text = "# Łódź\n\nSee [the list](https://example.org/a).\n\n| a | b |\n| --- | --- |\n| 1 | 2 |"
    assert ingest(project, "rules.html", page.encode("cp1250")) == {"rules.html": {"id": "rules.html", "text": text}}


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


def mail(head, body=b""):
    return b"Message-ID: <a@x>\n%b\n\n%b" % (head.encode("latin-1"), body)


@pytest.mark.parametrize(
    ("kind", "body"),
    [
        ("text/plain; charset=unicode-1-1-utf-7", b"Caf+AOk-"),
        ("text/plain; charset=cp850", b"Caf\x82"),
        ("text/plain; charset=default", "Café".encode()),
        ("text/plain; charset=utf-8", b"Caf\x8e"),
        ("text/plain", "Café".encode()),
        ("text/html", b"<meta charset=iso-8859-1>Caf\xe9"),
        ("multipart/mixed; boundary=never", "Café".encode()),
    ],
    ids=range(7),
)
def test_a_mail_is_read_by_its_own_charset_and_by_the_users_only_where_that_fails(project, kind, body):
    assert text_of(project, "m.eml", mail(f"Content-Type: {kind}", body), "--encoding", "macintosh") == "Café"


def test_headers_as_careless_programs_write_them(project):
    project.gateway(maintains=["#### items", "keyed by `id`", "`to` (list of strings)"])
    head = "From: Doe, Jo <Jo@x.org>\nTo: a@x.org, Mill [Sales] <b@x.org>\nSubject: Café"
    item = ingest(project, "m.eml", mail(f"{head}\nContent-Type: text/plain; charset=iso-8859-1"))["a@x"]
    assert (item["sender"], item["to"], item["subject"]) == ("jo@x.org", ["a@x.org", "Mill [Sales] <b@x.org>"], "Café")


def test_a_mail_that_is_forwarded_as_an_attachment_keeps_its_words(project):
    project.gateway()
    inner, outer = EmailMessage(), EmailMessage()
    inner["From"], inner["Subject"], outer["From"] = "c@example.org", "Broken", "a@example.org"
    inner.set_content("It came broken.")
    outer.set_content("See below.")
    outer.add_attachment(inner)
    (item,) = ingest(project, "m.eml", bytes(outer)).values()
    assert item["text"] == "See below.\n\nForwarded mail\nFrom: c@example.org\nSubject: Broken\n\nIt came broken."
    assert item["attachments"] == ["Broken.eml"]
    assert ingest(project, "saved again.eml", bytes(outer).replace(b"\n", b"\r\n")) == {item["id"]: item}


def test_an_mbox_gives_each_mail_and_names_the_one_that_it_cannot_read(project):
    project.gateway()
    html = EmailMessage()
    html["From"], html["Message-ID"] = "a@example.org", "<html@example.org>"
    html.set_content("<p>Only <i>HTML</i></p>", subtype="html")
    mails = [
        b"Message-ID: <one@example.org>\n\n>From here on\nFrom 9:00 to 17:00\n",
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
    assert texts == {"one@example.org": "From here on\nFrom 9:00 to 17:00", "html@example.org": "Only HTML"}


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
