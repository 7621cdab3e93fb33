"""`reactor doctor`: whether this project can run here, and what is missing if not."""

import os
import platform
from importlib.metadata import PackageNotFoundError, version

from reactor.app.planner import Planner
from reactor.app.project import Project
from reactor.core.errors import ModelError, ReactorError
from reactor.core.jsonvalue import Object
from reactor.ledger.keyfile import key_path
from reactor.models.client import Models
from reactor.models.prompt import Prompt
from reactor.models.strict import closed

_PROBE = Prompt("Answer in JSON.", "Set ok to true.", closed({"ok": {"type": "boolean"}}))


async def examine(project: Project, live: bool) -> Object:
    """Sends nothing, unless `live` asks for one small call to the model."""
    endpoint = project.models().endpoint
    problem = ""
    try:
        endpoint.require_ready()
    except ModelError as error:
        problem = str(error)
    sdk = _version("openai-agents")
    nearest = next(path for path in (project.state, *project.state.parents) if path.exists())
    writable, plan = os.access(nearest, os.W_OK), await _plan(project)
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
        "sandbox": {"mode": project.config.sandbox.mode, "used": False},
        "skill": {"needed": False},
        "stateDir": {"path": str(project.state), "writable": writable},
        "signingKey": {"path": str(key_path()), "exists": key_path().exists()},
        "ir": plan,
        "healthyForOffline": healthy,
        "healthyForLive": healthy and not problem and not project.offline,
    }
    if live:
        found["live"] = (
            {"ok": True, "skipped": True} if project.offline else await _probe(Models(endpoint, None, False))
        )
        found["healthyForLive"] &= found["live"]["ok"]
    return found


async def _plan(project: Project) -> Object:
    try:
        planner = Planner(project)
        await planner.draft()
    except ReactorError as error:
        return {"compiled": False, "fresh": False, "error": str(error)}
    fresh = planner.plan == planner.locked
    return {
        "compiled": bool(planner.locked),
        "fresh": fresh,
        "nodes": len(planner.plan.nodes),
        "open": planner.unanswered,
    }


async def _probe(models: Models) -> Object:
    try:
        answer = await models.ask(_PROBE, models.endpoint.render_model)
    finally:
        await models.close()
    if answer.error or not isinstance(answer.value, dict):
        return {"ok": False, "error": str(answer.error or "the model answered, but not in JSON.")}
    return {"ok": True, "tokens": answer.cost.fresh}


def _version(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None
