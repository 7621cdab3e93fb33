"""`reactor prune`: here, or by the `serve` that has the state directory."""

from reactor.app import pruning
from reactor.app.startup import Options
from reactor.core.errors import ReactorError
from reactor.core.jsonvalue import Object, encode
from reactor.ledger.database import FILE_NAME
from reactor.project.handover import here_or_served
from reactor.project.project import Project
from reactor.project.writing import writing


async def prune(project: Project, age: float, options: Options) -> Object:
    if not (project.state / FILE_NAME).exists():
        raise ReactorError(f"There is no ledger in {project.state}. Give --project or --state-dir.")

    async def here() -> Object:
        async with writing(project, options.command, options.clock, options.wait, options.progress) as (ledger, _):
            return await pruning.prune(project, ledger, ledger.change, options.clock.now(), age, ledger.seq)

    return await here_or_served(project, here, "/prune", encode({"older_than": age}))
