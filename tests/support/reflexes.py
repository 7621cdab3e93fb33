"""A small business for reflexes to watch."""

import json

from reactor.audit.audit import audit
from reactor.project.project import Project
from reactor.reflex.history import firings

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
        self._project, self.all = Project(project.folder), []

    def __call__(self):
        with self._project.reading() as ledger:
            new = firings(ledger, after=self.all[-1]["seq"] if self.all else 0)
        self.all += new
        return [" ".join(firing.get("bindings", {}).values()) for firing in new if not firing["suppressed"]]
