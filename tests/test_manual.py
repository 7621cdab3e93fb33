"""The README and the manual name only pages, headings, files, commands and flags that exist."""

import re
from urllib.parse import unquote

import pytest
import typer
from markdown_it import MarkdownIt
from support.asking import app
from support.project import ROOT

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
CLI = typer.main.get_command(app)
# A word and then a number is a text that the ledger signs, as in `reactor entry 1 HASH`.
CALL = re.compile(r"(?:^|[&|] |bin/)reactor (?!\w+ \d )((?:(?! [&|>]).)+)")
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def tokens(page):
    blocks = MarkdownIt().enable("table").parse(page.read_text())
    return [token for block in blocks for token in (block, *(block.children or ()))]


def anchors(page):
    """As GitHub spells them."""
    found = tokens(page)
    titles = (found[n + 1].content for n, token in enumerate(found) if token.type == "heading_open")
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def code(page):
    """Each span of code, and each line of a shell block or a unit file."""
    for token in tokens(page):
        if token.type == "code_inline":
            yield token.content
        elif token.type == "fence" and token.info in ("sh", "ini"):
            yield from (line.partition(" # ")[0] for line in token.content.splitlines())


def flags_in(words):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z-]*", words))


def flags_of(command):
    return {flag for parameter in command.params for flag in (*parameter.opts, *parameter.secondary_opts)}


def unknown(words, command=CLI):
    """What in these arguments the command lacks. `a|b` is either of two commands."""
    first, _, rest = words.strip().partition(" ")
    if not hasattr(command, "commands") or not re.fullmatch(r"[a-z][a-z|-]*", first):
        return sorted(flags_in(words) - flags_of(command) - flags_of(CLI) - {"--help"})
    return [
        fault
        for name in first.split("|")
        for fault in (unknown(rest, command.commands[name]) if name in command.commands else [name])
    ]


def every_flag(command=CLI):
    return flags_of(command).union(*map(every_flag, getattr(command, "commands", {}).values()))


@each_page
def test_links_resolve(page):
    broken = []
    for token in tokens(page):
        link = token.attrs.get("href") or token.attrs.get("src")
        if link and "://" not in link:
            path, _, anchor = unquote(link).partition("#")
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(link)
    assert broken == []


@each_page
def test_the_commands_and_files_that_it_names_exist(page):
    lines = list(code(page))
    calls = [call for line in lines for call in CALL.findall(line)]
    assert {call: faults for call in calls if (faults := unknown(call))} == {}
    paths = [path for line in lines for path in re.findall(r"(?<![\w/.])(?:tests|examples|reactor)/[\w./-]+", line)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_readme_leads_to_every_page():
    readme, *others = PAGES
    linked = {ROOT / token.attrs["href"].partition("#")[0] for token in tokens(readme) if "href" in token.attrs}
    assert set(others) - linked == set()


def test_ci_runs_the_readmes_test_command():
    (command,) = (line for line in code(ROOT / "README.md") if line.endswith("pytest"))
    assert command in (ROOT / ".ci/run").read_text().splitlines()


def test_flags_that_stand_alone_exist():
    named = {flag for page in PAGES for line in code(page) if line.startswith("--") for flag in flags_in(line)}
    assert named
    assert named - every_flag() == set()


def test_the_table_of_commands_is_whole_and_right():
    rows = re.findall(r"^\| (`[a-z].*?) \| ", (ROOT / "docs/reference/commands.md").read_text(), re.MULTILINE)
    calls = [call.replace("\\|", "|") for row in rows for call in re.findall(r"`([a-z].*?)`", row)]
    assert {call: faults for call in calls if (faults := unknown(call))} == {}
    assert set(CLI.commands) - {call.split()[0] for call in calls} == {"telemetry"}
