"""The project's reflexes as its files now have them, for `reactor reflex compile` and `dry-run`."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from reactor.core.addresses import receiver
from reactor.core.errors import Diagnostic, NotFoundError, suggest
from reactor.core.jsonvalue import Object
from reactor.core.plan import Plan
from reactor.engine.restore import restore
from reactor.ledger.memory import Store
from reactor.memory.queries import related_decisions
from reactor.planner.planner import Planner
from reactor.project.project import Project
from reactor.reflex.body import Reflexes
from reactor.reflex.catalogue import Declared, located
from reactor.reflex.discovery import load_catalogue
from reactor.reflex.dry_run import DryRun
from reactor.reflex.program import Reflex, Vertex, every_goal
from reactor.reflex.syntax import Fault


class Chosen:
    """`names` are of reflexes or of files, which may lie outside the project. With none, all are chosen."""

    def __init__(self, project: Project, names: list[str]) -> None:
        catalogue = load_catalogue(project.folder)
        known = catalogue.reflexes if catalogue else {}
        files = {Path(name).resolve() for name in names if name not in known and Path(name).is_file()}
        if files:
            catalogue = load_catalogue(project.folder, sorted(files))
        self._project, self._planner = project, Planner(project, besides=sorted(files))
        self._all = catalogue.reflexes if catalogue else {}
        self._names = [name for name in names if Path(name).resolve() not in files]
        self._reflexes = [
            d
            for d in self._all.values()
            if not names or d.name in names or (project.folder / d.place.file).resolve() in files
        ]

    async def compile(self) -> None:
        """From the answers in the lock: it asks no model, and writes nothing."""
        await self._planner.draft()
        if unknown := next((name for name in self._names if name not in self._all), None):
            raise NotFoundError(f"There is no reflex or file `{unknown}`. {suggest(unknown, self._all)}")

    def decomposition(self) -> Object:
        diagnostics = [*self._planner.diagnostics, *unknown_entities(self._project, self._planner.plan, self._reflexes)]
        return {"reflexes": [self._described(declared) for declared in self._reflexes], "diagnostics": diagnostics}

    def dry_run(self, now: datetime) -> Object:
        with self._project.reading() as ledger:
            dry = DryRun(ledger, self._planner.plan, partial(related_decisions, Store(ledger)))
            dry.run(now)
        names = [declared.name for declared in self._reflexes]
        failures = [{"reflex": name, "reason": why} for name, why in dry.failures.items() if name in names]
        return {
            "ok": not failures,
            "reflexes": names,
            "after": dry.start,
            "commits": dry.commits,
            "firings": [firing for firing in dry.firings if firing["reflex"] in names],
            "failures": failures,
            "diagnostics": self._planner.diagnostics,
        }

    def _described(self, declared: Declared) -> Object:
        node = self._planner.plan.node(declared.name)
        reflex, on = Reflex.of(node), declared.reflex.on
        when = node.cadences[0].cron if node.cadences else ":".join(filter(None, [on.type or "*", on.qualifier]))
        motifs = {
            motif.id: motif._asdict() | {"catalogue": motif.catalogue or None} for motif in declared.lowered.motifs
        }
        return {
            "name": node.name,
            "description": declared.description,
            "file": declared.place.file,
            "motif": reflex.trigger.motif,
            "motifs": list(motifs.values()),
            "variables": reflex.trigger.variables,
            "on": f"{on.kind}({when})",
            "cooldown": reflex.cooldown,
            "reads": [need.name for need in node.needs],
            "receiver": receiver(declared.url) if declared.url else None,
        }


def unknown_entities(project: Project, plan: Plan, reflexes: Iterable[Declared]) -> Iterator[Diagnostic]:
    """Warnings of the ids that reflexes name and the stored truths lack."""
    named = [(d, g) for d in reflexes for g in every_goal(d.reflex.trigger.goals) if isinstance(g, Vertex) and g.id]
    if not named:
        return
    with project.reading() as ledger:
        stored = Reflexes.of(restore(ledger, plan, {"reflex": Reflexes}))
    for declared, vertex in named:
        if vertex.id and not stored.has_entity(vertex.id):
            message = f"no entity has the id `{vertex.id}` yet. For a variable, give a type, as in `(x:*)`."
            yield located(
                Fault("unknown_entity", declared.lowered.places[vertex.order], message), "warning", declared.name
            )
