"""The `url` target: each notice is posted as JSON."""

import re
from typing import TYPE_CHECKING

from reactor.core.addresses import as_stored, url_fault
from reactor.core.jsonvalue import Object
from reactor.ledger.outbox import Message, Queued
from reactor.project.project import Project
from reactor.targets.target import Receiver, Rule, Wrong

if TYPE_CHECKING:
    from reactor.targets.posting import Poster


class Webhook(Receiver):
    kind = "webhook"
    _poster: "Poster | None" = None

    def check(self, rule: Rule, earlier: list[Rule], project: Project, writing: bool) -> None:
        written = rule.written
        if fault := url_fault(written.address):
            raise Wrong("url" if written.url else "slack", f"{fault}.")
        if written.file:
            raise Wrong("file", "a published file can only be written to a `path`.")
        if written.secret_env and (not re.fullmatch(r"\w+", written.secret_env) or written.secret_env[:6] == "whsec_"):
            raise Wrong("secret_env", "give the name of a variable, such as OPS_SECRET, and not the secret.")

    def message(self, rule: Rule, notice: Object) -> Message:
        return Message(notice["id"], rule.origin, as_stored(rule.written.address), notice, rule.written.secret_env)

    async def send(self, message: Queued, project: Project) -> None:
        from reactor.targets.posting import Poster  # slow, and most commands post nothing

        self._poster = self._poster or Poster()
        await self._poster.post(message, project.environment)

    async def close(self) -> None:
        if self._poster:
            await self._poster.close()
