"""No secret is stored, logged or shown, and hiding one changes no evidence."""

import base64
import json
import logging
import random
from urllib.parse import quote, quote_plus

import pytest
from support.project import eventually
from support.receiver import Receiver

from reactor.core.secrets import Secrets, scrub

CORE = "Zx81kQ"
SECRET = f"{CORE}/77+a b=&é"
RAISES = """
    import os
    from urllib.parse import quote_plus

    def fetch(ctx):
        raise OSError(f"404 for https://crm.example/v1?x={quote_plus(os.environ['CRM_TOKEN'])}")

    def echo(ctx):
        return {"n": os.environ["CRM_TOKEN"]}
"""


@pytest.fixture
def receiver():
    yield (made := Receiver())
    made.close()


def kept(project):
    project.cli("receipts", "export", project.state / "ledger.jsonl")
    return b"".join(path.read_bytes() for path in project.state.rglob("*") if path.is_file()).decode("latin-1")


@pytest.mark.parametrize("function", ["fetch", "echo"])
def test_a_failed_render_leaves_its_secret_nowhere(project, monkeypatch, receiver, function):
    monkeypatch.setenv("CRM_TOKEN", SECRET)
    project.gateway()
    project.write("crm.py", RAISES)
    project.node("sync", requires=["`feed`"], maintains=["`n` (number)"], runtime=[f"`python`: crm:{function}"])
    project.configure(notify={"url": receiver.url})
    with project.serving() as service:
        answer = service.request("POST", "/trigger/feed", {"id": "a"})
        status = service.get("/status")
        eventually(lambda: receiver.taken)
    assert "${CRM_TOKEN}" in status["failures"][0]["reason"]
    log = project.folder.with_name("serve.log").read_text()
    assert CORE not in f"{answer} {status} {log} {receiver.taken} {kept(project)}"
    assert project.replays()


@pytest.mark.parametrize("place", ["process", ".env"])
async def test_a_variable_that_the_configuration_uses_is_hidden_whatever_it_looks_like(project, monkeypatch, place):
    forms = ["{}", "{}", "{}", "Bearer {}", "desk:{}", "host=db password={} port=5432", "postgresql://app:{}@db/shop"]
    # What one project conceals stays so in its process, so each case has words of its own.
    words = [word + place[-1] for word in ("plu", "hunte", "opensesam", "quinc", "medla", "damso", "slo")]
    variables = {f"CRM_{n}": form.format(word) for n, (form, word) in enumerate(zip(forms, words, strict=True))}
    for name, value in variables.items() if place == "process" else ():
        monkeypatch.setenv(name, value)
    project.write(".env", "".join(f"{name}={value}\n" for name, value in variables.items() if place == ".env"))
    project.configure(mcp={"crm": {"command": "true", "env": {name: f"${{{name}}}" for name in variables}}})
    project.node("sync", maintains=["`n` (number)"])

    def refused(ctx):
        raise OSError(f"refused {' '.join(words)}, {words[0]}ing")

    async with project.open(renders={"sync": refused}) as r:
        await r.trigger("sync")
        reason = [receipt["reason"] for receipt in r.ledger.all()][-1]
    assert f"refused {' '.join(f'${{{name}}}' for name in variables)}, {words[0]}ing" in reason


def test_evidence_and_truths_that_hold_a_secret_stay_as_they_are(project, monkeypatch):
    monkeypatch.setenv("CRM_TOKEN", SECRET)
    project.gateway()
    project.node("copy", requires=["each `items` from `feed`"], maintains=["`text` = `item.text`"])
    project.ingest("feed", {"id": "a", "text": f"{SECRET} at https://u:p@host/?token=1"})
    assert project.show("copy[a]") == {"text": f"{SECRET} at https://u:p@host/?token=1"}
    assert project.replays()


def test_an_error_of_the_command_line_hides_what_dotenv_and_the_configuration_hold(project):
    project.write(".env", f"DATABASE=postgres://app:{CORE}@db/shop\n")
    project.write("crm.py", f"raise OSError('password ' + {CORE!r})")
    project.node("sync", maintains=["`n` (number)"], runtime=["`python`: crm:fetch"])
    for flags in ((), ("--json",)):
        assert "password ${DATABASE}" in project.cli("run", *flags, code=1).text
    project.write("reactor.yml", f"notify: {{url: 'https://hooks.example/{CORE}', on: 7}}")
    assert CORE not in project.cli("run", code=1).text


@pytest.mark.parametrize("tail", [f"/hooks/{CORE}", f"/?to={CORE}"])
def test_a_token_in_a_notify_address_is_not_stored_and_its_messages_outlast_a_restart(project, receiver, tail):
    project.gateway()
    project.configure(notify={"node": "feed", "url": receiver.url + tail})
    receiver.answer = lambda post: 403
    shown = project.ingest("feed", {"id": "a"}).text + project.cli("outbox", "--json").text
    assert CORE not in shown + kept(project)
    receiver.answer = lambda post: 200
    project.cli("outbox", "retry")
    assert [post.path.endswith(tail) for post in receiver.taken] == [True]


def test_a_token_in_a_connectors_address_is_not_stored_or_logged(project, receiver):
    project.gateway()
    connector = {"type": "http", "url": f"{receiver.url}/feeds/{CORE}/items.json?k={CORE}"}
    project.configure(gateways=[{"node": "feed", "connector": connector}])
    with project.serving() as service:
        eventually(lambda: service.get("/status")["sources"][0]["error"])
        status = service.get("/status")
    assert CORE not in f"{status} {project.folder.with_name('serve.log').read_text()} {kept(project)}"


async def test_a_programs_own_log_gets_no_secret(project, caplog):
    project.gateway()
    project.configure(gateways=[{"node": "feed", "connector": {"type": "http", "url": f"http://127.0.0.1/a/{CORE}"}}])
    async with project.open(offline=True):
        with caplog.at_level(logging.INFO):
            logging.getLogger("httpx2").info("HTTP Request: GET %s", f"http://127.0.0.1/a/{CORE}")
    assert caplog.messages == ["HTTP Request: GET http://127.0.0.1…"]


def test_a_secret_is_hidden_however_an_address_encodes_it_and_words_are_left(monkeypatch):
    chance = random.Random(1)
    for _ in range(40):
        secret = "k9" + "".join(chance.choices("abcXYZ019/+=&?:@ é%\"'\\", k=12)) + "z"
        monkeypatch.setenv("SHOP_PASSWORD", secret)
        lower = "".join(quote(sign, safe="").lower() if quote(sign, safe="") != sign else sign for sign in secret)
        for form in (secret, quote(secret), quote(secret, "/=+&"), quote_plus(secret), quote(quote(secret)), lower):
            assert scrub(f"see {form}.") == "see ${SHOP_PASSWORD}.", form
    monkeypatch.setenv("STAGE", "production")
    plain = "`customers` failed in production, at https://example.org/a?id=3"
    assert scrub(plain) == plain


@pytest.mark.parametrize("body", ["return {'v': KEY}", "return {'v': int(KEY)}"])
def test_a_secret_that_an_error_cuts_short_is_hidden_too(project, monkeypatch, body):
    monkeypatch.setenv("CRM_KEY", "sk-" + "".join(f"q{n}Zx" for n in range(60)))
    project.gateway()
    project.write("crm.py", f"import os\nKEY = os.environ['CRM_KEY']\ndef render(c):\n    {body}\n")
    project.node(
        "out", requires=["`items` from `feed`"], maintains=["`v` (number)"], runtime=["`python`: `crm:render`"]
    )
    said = project.ingest("feed", {"id": "a"}, code=1).text + project.cli("status").text
    assert ("${CRM_KEY}" in said, "Zx" in said) == (True, False)


def test_a_secret_is_found_wherever_it_stands_in_an_encoded_text():
    chance = random.Random(1)
    for _ in range(300):
        value = "".join(chance.choices('abcXYZ019/+"\\é_-', k=chance.randint(12, 40)))
        secrets = Secrets({"TOKEN": value, "FLAG": "true"})
        text = f"{'x' * chance.randrange(7)}{value} true"
        wrapped = base64.encodebytes(f"{'x' * 40}{text}".encode()).decode()
        for encoded in (text, json.dumps(text), repr(text), wrapped, text.encode().hex()):
            clean = secrets.text(encoded)
            assert "${TOKEN}" in clean and "FLAG" not in clean and secrets.text(clean) == clean
