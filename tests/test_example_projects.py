"""Each project in `examples/`, copied by `init --example` and used as its README says, from its cassettes."""

import datetime
import re
import shlex
import shutil
import subprocess

import pytest
from support.project import ROOT, Project, cli
from support.tables import csv_rows, sheet_rows

RECIPES = sorted((ROOT / "docs/recipes").glob("*.md"))


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.DOTALL)


def halves(recipe):
    """What it says of its example, and the changes that it proposes."""
    return recipe.read_text().split("## With your own data")


class Example(Project):
    paid = 0

    def follow(self):
        """Does the README's commands in order. After each `run`, it yields the model calls that the run made."""
        for line in "".join(blocks("sh", (self.folder / "README.md").read_text())).splitlines():
            program, *words = shlex.split(line)
            if program != "reactor":
                subprocess.run(line, shell=True, cwd=self.folder, check=True)
            elif words == ["run"]:
                yield self.run()
            else:
                waiting = self.cli("approvals", "--json").json["approvals"] if "ID" in words else ()
                self.cli(*(waiting[0]["id"] if word == "ID" else word for word in words))

    def run(self):
        self.cli("run")
        before, self.paid = self.paid, self.calls()
        return self.paid - before

    def calls(self, *flags):
        return sum(receipt["cost"]["calls"] for receipt in self.cli("logs", "--json", *flags).json["entries"])

    def column(self, node, field):
        return {key: truth[field] for key, truth in self.show(node).items()}

    def edit(self, name, old, new):
        self.write(name, (self.folder / name).read_text().replace(old, new))


@pytest.fixture
def copy(tmp_path, monkeypatch):
    monkeypatch.setenv("REACTOR_OFFLINE", "1")

    def copied(name):
        cli("init", "--example", name, tmp_path / name)
        example = Example(tmp_path / name)
        assert example.cli("compile", "--check", "--json").json["status"] == "cache-hit"
        contracts = "".join(path.read_text() for path in example.folder.glob("*.prose.md"))
        pages = [(example.folder / "README.md").read_text()]
        pages += [design for design, _ in map(halves, RECIPES) if f"--example {name} " in design]
        for quoted in blocks("markdown", "".join(pages)):
            assert quoted in contracts
        return example

    return copied


def test_triage_asks_about_each_open_request_once(copy):
    example = copy("triage")
    assert list(example.follow()) == [4, 1]
    assert example.column("queues", "requests") == {
        "facilities": ["r2", "r6"],
        "IT support": ["r1", "r4"],
        "payroll": ["r3"],
    }
    example.edit("requests/made-up.csv", "overtime.,open", "overtime.,closed")
    assert example.run() == 0
    assert [row["key"] for row in csv_rows((example.folder / "out/triage.csv").read_bytes())] == [
        "r1",
        "r2",
        "r4",
        "r6",
    ]
    assert example.column("queues", "waiting") == {"facilities": 2, "IT support": 2}


def test_renewals_makes_a_workbook_of_a_workbook_and_a_mailbox(copy):
    def sheet():
        return sheet_rows((example.folder / "out/risk.xlsx").read_bytes())

    example = copy("renewals")
    steps = example.follow()
    assert next(steps) == 5
    assert [row["risk"] for row in sheet()] == ["high", "medium", "low", "low", "low"]
    assert sheet()[0] == {
        "key": "007",
        "company": "Example Bakery",
        "renews": datetime.date(2026, 4, 30),
        "yearly_value": 4800,
        "risk": "high",
        "mails": "Notice period; Slow reports",
    }
    assert list(steps) == [1]
    assert [(row["key"], row["risk"], row["mails"]) for row in sheet()][3] == ("044", "high", "End of contract")
    assert example.replays()


def test_advisories_pays_for_each_matching_pair_once(copy):
    example = copy("advisories")
    assert list(example.follow()) == [3, 1]
    assert example.column("exposure", "harm") == {
        "p1/EX-1": "code execution",
        "p2/EX-2": "denial of service",
        "p3/EX-1": "code execution",
        "p5/EX-3": "data theft",
    }
    example.edit("pins/made-up.csv", "shop,example-images,2.1", "shop,example-images,2.3")
    assert example.run() == 0
    assert example.show("services") == {
        "billing": {"advisories": ["EX-3"], "urgent": False},
        "blog": {"advisories": ["EX-1"], "urgent": True},
        "shop": {"advisories": ["EX-2"], "urgent": False},
    }


def test_handbook_pays_for_an_edited_section_and_not_for_a_rename(copy):
    example = copy("handbook")
    assert list(example.follow())[:2] == [5, 2]
    assert example.calls("--node", "rules") == 5
    limits = {key: re.findall(r"\d+ \w+", rule) for key, rule in example.column("rules", "rule").items()}
    assert limits == {
        "handbook/Expenses": ["60 days"],
        "handbook/Gifts": ["7 days"],
        "handbook/Holidays": ["14 days"],
        "handbook/Lost devices": ["1 hour"],
    }
    assert example.show("card") == {"rule": example.column("rules", "rule")["handbook/Lost devices"], "out_of": 4}


def test_outages_asks_only_when_a_report_changes(copy):
    example = copy("outages")
    assert [(calls, *example.show("board").values()) for calls in example.follow()] == [
        (2, 1500, ["North: weather", "Harbour: not yet known"]),
        (0, 1500, ["North: weather", "Harbour: not yet known"]),
        (0, 700, ["North: weather", "Harbour: not yet known"]),
        (1, 700, ["North: weather", "Harbour: accident"]),
        (0, 300, ["Harbour: accident"]),
    ]


def test_what_waits_in_reply_and_refund_commits_once_it_is_approved(copy):
    reply, refund = copy("reply"), copy("refund")
    assert [*reply.follow(), *refund.follow()] == [1, 1]
    assert "March invoice" in reply.column("reply", "text")["t1"]
    assert refund.column("refund", "outcome") == {"c1": "paid", "c2": "declined", "c3": "paid"}


@pytest.mark.parametrize("recipe", RECIPES, ids=lambda recipe: recipe.stem)
def test_the_changes_that_a_recipe_proposes_compile_with_no_warning(copy, recipe):
    design, changes = halves(recipe)
    example = copy(re.search(r"--example (\w+)", design)[1])
    for settings in blocks("yaml", changes):
        old = (example.folder / "reactor.yml").read_text()
        example.write("reactor.yml", old.partition(settings.split()[0])[0] + settings)
    for contract, field in re.findall(r"under Maintains in `(\S+)`.*?```markdown\n(.*?)```", changes, re.DOTALL):
        example.edit(contract, "### Maintains\n\n", f"### Maintains\n\n{field}")
    assert example.diagnostics() == []


def test_the_readmes_contract_and_table_are_from_the_example(tmp_path):
    readme = (ROOT / "README.md").read_text()
    (contract,) = blocks("markdown", readme)
    assert set(contract.splitlines()) - set((ROOT / "contracts/triage.prose.md").read_text().splitlines()) == {
        "- each `tickets` from `inbox`"  # whose `where` is left out
    }
    for folder in ("contracts", "cassettes"):
        shutil.copytree(ROOT / folder, tmp_path / folder)
    inbox = Project(tmp_path / "contracts")
    inbox.cli("run", "--offline")
    table = csv_rows(inbox.cli("show", "triage", "--format", "csv").out.encode())
    shown = re.findall(r"^\| (t\d) \| (.*) \| (.*) \| (.*) \|$", readme, re.MULTILINE)
    assert shown
    assert set(shown) <= {(row["key"], row["problem"], row["kind"], row["urgent"]) for row in table}


def test_init_names_every_example_and_writes_over_nothing(tmp_path):
    names = {path.name for path in (ROOT / "examples").iterdir()}
    assert names <= set(re.findall(r"\w+", cli("init", "--help").out))
    assert names == set(re.findall(r"`(\w+)`", cli("init", "--example", "../contracts", tmp_path, code=2).err))
    assert "Did you mean `renewals`?" in cli("init", "--example", "renewal", tmp_path, code=2).err
    mine = Project(tmp_path / "job").write("requests/made-up.csv", "mine")
    refused = cli("init", "--example", "triage", tmp_path / "job", "--json", code=1).json
    assert (refused["skipped"], mine.read_text()) == (["requests/made-up.csv"], "mine")
