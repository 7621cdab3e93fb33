"""What every session has: its inputs as files, a workspace to write in, and a way to publish."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping

from reactor.core.errors import ReactorError, Rejected
from reactor.core.jsonvalue import Json, Object, decode, normal, text
from reactor.core.published import add_file
from reactor.core.render import Context
from reactor.core.secrets import Secrets
from reactor.dataflow.cel import Expression
from reactor.dataflow.schema import Schema
from reactor.models.prompt import Tool
from reactor.models.strict import closed
from reactor.tools.skills import Skill
from reactor.tools.workspace import Workspace

TEXT = {"type": "string"}


class WorkspaceTools:
    """No result is longer than a `page` of characters. `consulted` says if the model has looked at anything."""

    def __init__(self, workspace: Workspace, context: Context, secrets: Secrets, page: int) -> None:
        self.workspace, self._context, self._secrets, self._page = workspace, context, secrets, page
        self.published: dict[str, bytes] = {}
        self.consulted = False
        self._long_results = 0

    def lay_out(self, skills: Mapping[str, Skill]) -> None:
        for name, value in (("inputs.json", self._context.inputs), ("prior.json", self._context.prior)):
            if value is not None:
                self.workspace.write(name, _by_line(value, 2).encode() + b"\n")
        for name, skill in skills.items():
            for file, data in skill.files.items():
                self.workspace.write(f"{skill_folder(name)}/{file}", data, executable=data.startswith(b"#!"))

    def shown(self, result: str) -> str:
        """A long result is put in a file, and only its start is shown."""
        if len(result) <= self._page:
            return result or "(nothing)"
        self._long_results += 1
        try:
            self.workspace.write(name := f"results/{self._long_results}.txt", result.encode())
        except ReactorError as error:
            return f"{result[: self._page]}\n[{len(result):,} characters in all. The rest was not saved: {error}]"
        return f"{result[: self._page]}\n[{len(result):,} characters in all, in {name}. Next offset: {self._page}]"

    def tools(self) -> list[Tool]:
        path, offset = {"path": TEXT}, {"offset": {"type": "integer", "minimum": 0}}
        query = "Evaluate a CEL expression over `inputs` and `prior`, as in size(inputs['a.b']) or "
        query += "values(inputs['a.b']).filter(x, x.n > 1).map(x, x.id). sum(list) adds."
        plain: list[tuple[str, str, Callable[[Object], str], Object]] = [
            ("query", query, self._query, taking({"expression": TEXT})),
            ("list_files", "List the workspace.", self._list, taking({})),
            ("read_file", "Read a file of the workspace, from a character offset.", self._read, taking(path, offset)),
            ("write_file", "Write a file in the workspace.", self._write, taking(path | {"content": TEXT})),
            ("publish_file", "Publish a file of the workspace, as it is now, for people.", self._publish, taking(path)),
        ]
        return [tool(name, about, self._off_the_loop(run), parameters) for name, about, run, parameters in plain]

    def _off_the_loop(self, run: Callable[[Object], str]) -> Callable[[Object], Awaitable[str]]:
        async def ran(arguments: Object) -> str:
            try:
                return await asyncio.to_thread(run, arguments)
            except ReactorError as error:
                return self._secrets.text(f"Error: {error}")[: self._page]

        return ran

    def _query(self, arguments: Object) -> str:
        context = self._context
        seen = {"inputs": context.inputs, "prior": context.prior, "item": context.item, "key": context.key}
        result = text(self._secrets.json(Expression(arguments["expression"])(seen)))
        self.consulted = True
        return self.shown(self._secrets.text(result))

    def _list(self, arguments: Object) -> str:
        files = sorted(self._secrets.text(name) for name, (*_, at) in self.workspace.survey().items() if at)
        return self.shown("\n".join(files))

    def _read(self, arguments: Object) -> str:
        # Scrubbed whole, since a page may end inside a secret.
        content = self._secrets.data(self.workspace.read(arguments["path"])).decode(errors="replace")
        self.consulted = True
        start = arguments.get("offset", 0)
        end = start + self._page
        more = f"\n[{len(content):,} characters in all. Next offset: {end}]" if end < len(content) else ""
        return content[start:end] + more or "(nothing)"

    def _write(self, arguments: Object) -> str:
        self.workspace.write(arguments["path"], arguments["content"].encode())
        return "Written."

    def _publish(self, arguments: Object) -> str:
        name = arguments["path"].removeprefix("/workspace/").removeprefix("./")
        add_file(self.published, name, self._secrets.data(self.workspace.read(name)))
        return "Published."


def tool(
    name: str, about: str, run: Callable[[Object], Awaitable[str]], parameters: Object, checked: bool = True
) -> Tool:
    """A call whose arguments are wrong is answered with what is wrong, so that the model can try again."""
    schema = Schema(parameters if checked else {"type": "object"})

    async def called(written: str) -> str:
        try:
            schema.require(arguments := _arguments(written, checked))
        except (ValueError, RecursionError, Rejected) as error:
            return f"Error: the arguments are wrong: {error}."
        return await run(arguments)

    return Tool(name, about, {"type": "object", "properties": {}} | parameters, called)


def taking(required: Object, optional: Object | None = None) -> Object:
    return closed(required | (optional or {})) | {"required": list(required)}


def skill_folder(name: str) -> str:
    return "skills/" + name.replace(":", "/")


def _arguments(written: str, drop_nulls: bool) -> Json:
    """Models write nothing or `null` for no arguments, `null` for one left out, and sometimes encode them twice."""
    value = decode(written.strip() or "null")
    value = normal(decode(value) if isinstance(value, str) else {} if value is None else value)
    if drop_nulls and isinstance(value, dict):
        return {name: member for name, member in value.items() if member is not None}
    return value


def _by_line(value: Json, depth: int) -> str:
    """JSON with a line for each item, so that a page or `grep` gives whole ones."""
    if not (depth and value and isinstance(value, dict)):
        return text(value)
    return "{\n" + ",\n".join(f"{text(name)}:{_by_line(value[name], depth - 1)}" for name in sorted(value)) + "\n}"
