"""`reactor doctor`: whether this project can run here, and what is missing if not."""

import os
import platform
from collections.abc import Callable
from importlib.metadata import PackageNotFoundError, version

from reactor.bodies.session.granted import declared
from reactor.compiler.grants import read_grant
from reactor.contract.discover import load_contracts
from reactor.core.errors import ModelError, ReactorError
from reactor.core.jsonvalue import Object
from reactor.core.plan import Grant
from reactor.core.records import FREE, Cost
from reactor.ledger.keyfile import key_path
from reactor.models.client import Models
from reactor.models.prompt import Prompt, Tool
from reactor.models.strict import closed
from reactor.planner.planner import Planner
from reactor.project.budgets import tab_for
from reactor.project.project import Project
from reactor.project.workers import examine_executor
from reactor.tools.host import Host
from reactor.tools.sandbox import Sandbox

_PROBE = Prompt("Answer in JSON.", "Set ok to true.", closed({"ok": {"type": "boolean"}}))
_PROBE_TURNS = 3


async def examine(project: Project, live: bool) -> Object:
    """Sends nothing, unless `live` asks for a small call to the model, and a short session."""
    models = project.models()
    endpoint, problem = models.endpoint, ""
    try:
        models.require_callable()
    except ModelError as error:
        problem = str(error)
    sdk = _version("openai-agents")
    nearest = next(path for path in (project.state, *project.state.parents) if path.exists())
    writable, plan, grant = os.access(nearest, os.W_OK), await _plan(project), _granted(project)
    sandbox, wanted = await _sandbox(project.host, bool(declared(grant, "cli"))), _declared(project.host, grant)
    equipped = all(entry["ok"] for entry in wanted) and sandbox.get("ok", True)
    healthy = bool(sdk) and writable and "error" not in plan
    found: Object = {
        "node": {"runtime": "python", "version": platform.python_version(), "ok": True},
        "sdk": {"name": "openai-agents", "version": sdk, "resolved": bool(sdk)},
        "provider": endpoint.provider,
        "model": endpoint.render_model,
        "apiKeyEnv": endpoint.key_variable or None,
        "liveKeyPresent": bool(endpoint.key),
        "liveDeps": {"ok": not problem} | ({"problem": problem} if problem else {}),
        "offlineForced": project.offline,
        "sandbox": sandbox,
        "skill": {"needed": bool(grant.skills)},
        "declared": wanted,
        "stateDir": {"path": str(project.state), "writable": writable},
        "signingKey": {"path": str(key_path()), "exists": key_path().exists()},
        "ir": plan,
        "healthyForOffline": healthy,
        "healthyForLive": healthy and equipped and not problem and not project.offline,
    }
    if project.config.executor.remote:
        found["executor"] = await examine_executor(project, live)
        found["healthyForLive"] &= found["executor"]["ok"]
    if live:
        models, needs_tools = Models(endpoint, None, False), bool(grant.tools or grant.skills)
        found["live"] = {"ok": True, "skipped": True} if project.offline else await _probe(project, models, needs_tools)
        found["healthyForLive"] &= found["live"]["ok"]
    return found


async def _plan(project: Project) -> Object:
    try:
        planner = Planner(project)
        await planner.draft()
    except ReactorError as error:
        return {"compiled": False, "fresh": False, "error": str(error)}
    fresh = planner.fresh
    return {
        "compiled": bool(planner.locked),
        "fresh": fresh,
        "nodes": len(planner.plan.nodes),
        "open": planner.unanswered,
    }


def _granted(project: Project) -> Grant:
    """All that the contracts declare, whether or not they compile."""
    try:
        contracts, _ = load_contracts(project.folder)
    except ReactorError:
        return Grant()
    grants = [grant for contract in contracts if (grant := read_grant(contract, project.host, []))]
    return Grant(
        {name: "" for grant in grants for name in grant.tools},
        {name: "" for grant in grants for name in grant.skills},
        tuple({name for grant in grants for name in grant.environment}),
    )


def _declared(host: Host, grant: Grant) -> list[Object]:
    def finding(kind: str, name: str, look_up: Callable[[str], object]) -> Object:
        try:
            look_up(name)
        except ReactorError as error:
            return {"kind": kind, "name": name, "ok": False, "problem": str(error)}
        return {"kind": kind, "name": name, "ok": True}

    return [
        *(finding("cli", name, host.program) for name in declared(grant, "cli")),
        *(finding("mcp", name, host.server) for name in declared(grant, "mcp")),
        *(finding("skill", name, host.skill) for name in sorted(grant.skills)),
        *(finding("variable", name, host.variable) for name in sorted(grant.environment)),
    ]


async def _sandbox(host: Host, used: bool) -> Object:
    sandbox = Sandbox(host, (), ())
    found = {"mode": host.sandbox.mode, "used": used}
    if not used:
        return found
    found |= {"kind": sandbox.kind, "network": host.sandbox.online or sandbox.kind == "unconfined"}
    try:
        await sandbox.require_ready()
    except ReactorError as error:
        return found | {"ok": False, "problem": str(error)}
    return found | {"ok": True}


async def _probe(project: Project, models: Models, needs_tools: bool) -> Object:
    """A model that takes no tools is sound for a project that declares none."""
    models = models.within(tab_for(project, models))
    try:
        answer = await models.ask(_PROBE, models.endpoint.render_model)
        if answer.error or not isinstance(answer.value, dict):
            return {"ok": False, "error": str(answer.error or "the model answered, but not in JSON.")}
        tools, cost = await _probe_tools(models)
    finally:
        await models.close()
    found = {"ok": tools["ok"] or not needs_tools, "tokens": (answer.cost + cost).fresh, "tools": tools}
    return found if found["ok"] else found | {"error": tools["error"]}


async def _probe_tools(models: Models) -> tuple[Object, Cost]:
    """A short session, in which the model is offered one tool."""
    from reactor.models.sdk import Conversation

    costs: list[Cost] = []

    async def send(request: Object) -> Object:
        if len(costs) == _PROBE_TURNS:
            raise ModelError(f"the model gave no answer in {_PROBE_TURNS} turns.")
        answer = await models.turn(request, _PROBE.schema)
        costs.append(answer.cost)
        if answer.error:
            raise answer.error
        return dict(answer.value)

    async def check(arguments: str) -> str:
        return "All is well."

    tool, endpoint = Tool("check", "Says whether all is well.", closed({}), check), models.endpoint
    session = Conversation(_PROBE.instructions, [tool], endpoint.render_model, endpoint, send)
    try:
        await session.say("Call `check` once, and then set ok to true.")
    except ModelError as error:
        return {"ok": False, "error": f"with tools, {error}"}, sum(costs, FREE)
    return {"ok": True, "called": bool(session.findings)}, sum(costs, FREE)


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
