"""A small business for reflexes to watch."""

import json

from support.asking import ask, audit

BANKRUPT = '(us) -[:buys_from]-> (s:supplier @status: * -> "bankrupt")'


def entities(project, name, type, *lines):
    project.gateway(name, ["#### items", "keyed by `id`", f"entity: `{type}`", *lines])


def business(project):
    entities(project, "companies", "company", "edge `buys_from`: `suppliers`")
    entities(project, "suppliers", "supplier", "immaterial: `seen`")


def reflex(project, cx, name="watch", url=None, cooldown=None, **trigger):
    declared = {"name": name, "trigger": {"cx": cx} | trigger, "action": url and {"url": url}, "cooldown": cooldown}
    project.write(f"{name}.reflex.yml", json.dumps({"reflex": declared}))


def replays(project):
    verdict = audit(project.state, replay=True)
    assert verdict["ok"], verdict["error"]
    return True


class Fired:
    """Called, it gives the bindings that have fired since it last was."""

    def __init__(self, project):
        self._project, self.all = project, []

    def __call__(self):
        after = self.all[-1]["seq"] if self.all else 0
        tail = ask(self._project, "reflex", "tail", "--no-follow", "--after", after, "--json").out
        new = [row for row in map(json.loads, tail.splitlines()) if row["event"] in ("fired", "suppressed")]
        self.all += new
        return [" ".join(firing.get("bindings", {}).values()) for firing in new if not firing["suppressed"]]
