"""The commands for getting started."""

from pathlib import Path
from typing import Annotated, Any

import typer

from reactor.cli.command import Shared
from reactor.cli.output import badge, count, emit, say, spent, table


def init(
    shared: Shared,
    folder: Annotated[Path | None, typer.Argument(metavar="[DIR]", help="Where to start it. [default: here]")] = None,
    force: Annotated[bool, typer.Option("--force", help="Write even where files exist, replacing ours.")] = False,
    example: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Copy an example: tutorial, triage, renewals, advisories, handbook, outages, reply or refund.",
        ),
    ] = None,
) -> bool:
    """Start a project that runs at once."""
    import shlex

    from reactor.commands.scaffold import scaffold

    folder = folder or shared.folder or Path()
    found = scaffold(folder, force, example)
    if shared.json:
        emit(found)
    elif found["written"]:
        enter = "" if folder == Path() else f"cd {shlex.quote(str(folder))} && "
        if example:
            say(f"Copied the example `{example}`. Its README.md says what to try. Next:\n  {enter}reactor run")
        else:
            say(f"Wrote {', '.join(found['written'])}. Next:\n  {enter}reactor run && reactor show digest")
    else:
        say(badge("error"), f": {found['dir']} is not empty. Name a new folder, or pass --force.", err=True)
    return bool(found["written"])


def doctor(
    shared: Shared, live: Annotated[bool, typer.Option("--live", help="Also make one small call to the model.")] = False
) -> bool:
    """Check that this project can run here."""
    import asyncio

    from reactor.commands.doctor import examine

    found = asyncio.run(examine(shared.project(), live))
    if shared.json:
        emit(found)
    else:
        table([badge(verdict), name, detail] for verdict, name, detail in _findings(found))
    return bool(found["sdk"]["resolved"] and found.get("live", {"ok": True})["ok"])


def test(
    shared: Shared,
    names: Annotated[
        list[str] | None, typer.Argument(help="Only these tests, subjects or files.", metavar="[NAME]...")
    ] = None,
) -> bool:
    """Run the `kind: test` contracts."""
    import asyncio

    from reactor.cli.diagnostics import Progress
    from reactor.commands.testing import run_tests
    from reactor.core.jsonvalue import brief

    names = names or []
    # As for `run`, a folder of contracts is the project.
    folder = Path(names.pop(0)) if names and not shared.folder and any(Path(names[0]).glob("*.prose.md")) else None
    project = shared.project(folder)
    found = asyncio.run(run_tests(project, names, Progress(shared.json)))
    if shared.json:
        emit(found)
        return bool(found["ok"])
    for result in found["tests"]:
        say(badge("ok" if result["ok"] else "failed"), f" {result['name']}", (f" ({result['subject']})", "dim"))
        unmet = [(e["line"], f"{e['words']}: {e['reason']}") for e in result["expectations"] if not e["ok"]]
        for line, reason in [] if result["ok"] else unmet or [(result["line"], result["reason"])]:
            say((f"  {project.folder / result['file']}:{line}: ", "bold"), reason)
        if unmet:
            say(("  output: ", "dim"), brief(result["output"], 1000))
    if found["tests"]:
        say(f"{count(found['passed'], 'test')} passed and {found['failed']:,} failed, for {spent(found['cost'])}.")
    else:
        say("There are no tests. A test is a contract with `kind: test` and a `subject`.")
    return bool(found["ok"])


def telemetry(
    shared: Shared,
    action: Annotated[str, typer.Argument(help="Accepted, and changes nothing.")] = "status",
    dump: Annotated[bool, typer.Option("--dump", help="Accepted; there is nothing to dump.")] = False,
) -> None:
    """Say that there is none."""
    reason = "Reactor has no telemetry. It sends nothing but the model calls that you configure."
    if shared.json:
        emit({"enabled": False, "reason": reason, "endpoint": None})
    else:
        say(reason)


def _findings(found: dict[str, Any]) -> list[tuple[str, str, str]]:
    plan, state, key, ready = found["ir"], found["stateDir"], found["signingKey"], found["liveDeps"]
    lock = "reactor.lock is fresh" if plan["fresh"] else "reactor.lock is missing or stale; `reactor compile` writes it"
    model = f"{found['model']} from {found['provider']}" + (
        ", not called while offline" if found["offlineForced"] else ""
    )
    rows = [
        ("ok", "python", found["node"]["version"]),
        ("ok" if found["sdk"]["resolved"] else "failed", "openai-agents", found["sdk"]["version"] or "not installed"),
        ("failed" if "error" in plan else "ok" if plan["fresh"] else "warning", "contracts", plan.get("error", lock)),
        (
            "ok" if state["writable"] else "failed",
            "state",
            state["path"] + ("" if state["writable"] else " is not writable"),
        ),
        ("ok", "signing key", key["path"] + ("" if key["exists"] else " (made on first use)")),
        ("ok" if ready["ok"] else "warning", "model", ready.get("problem", model)),
    ]
    if (sandbox := found["sandbox"])["used"]:
        verdict = "failed" if not sandbox["ok"] else "warning" if sandbox["kind"] == "unconfined" else "ok"
        detail = f"{sandbox['kind']}, with {'the' if sandbox['network'] else 'no'} network"
        rows.append((verdict, "sandbox", sandbox.get("problem", detail)))
    rows += (("ok" if d["ok"] else "failed", d["kind"], d.get("problem", d["name"])) for d in found["declared"])
    if executor := found.get("executor"):
        detail = f"Temporal at {executor['address']}, task queue `{executor['taskQueue']}`"
        detail += f", workers: {executor['workers']}" if "workers" in executor else ""
        rows.append(("ok" if executor["ok"] else "failed", "executor", executor.get("problem", detail)))
    if live := found.get("live"):
        detail = "skipped while offline" if live.get("skipped") else live.get("error", "the model answered")
        rows.append(("ok" if live["ok"] else "failed", "live call", detail))
        if live["ok"] and (tools := live.get("tools")):
            detail = "the model called a tool" if tools.get("called") else "the model took tools, and called none"
            rows.append(("ok" if tools["ok"] else "skipped", "live tools", tools.get("error", detail)))
    return rows
