"""Whether the tools say what they said when the server started, and when Reactor was built.

A description is an instruction to an agent, so one that was altered can steer it.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec

from reactor.core.clock import Clock, stamp
from reactor.core.errors import ReactorError
from reactor.core.files import TextError, read_text
from reactor.core.jsonvalue import Object
from reactor.core.notes import address
from reactor.core.version import VERSION
from reactor.mcp.tool import Tool

BUILT = Path(__file__).with_name("tool-integrity.json")


def hashes(tools: Iterable[Tool]) -> dict[str, str]:
    return {tool.name: address(tool.definition) for tool in tools}


class Integrity:
    """`tools` is the list that is served, and `pinned` a manifest from before the process started."""

    def __init__(self, tools: Sequence[Tool], pinned: Path = BUILT) -> None:
        self._tools, self._expected, self._started = tools, hashes(tools), stamp(Clock().now())
        try:
            self._pinned = msgspec.json.decode(read_text(pinned, 1 << 20), type=dict[str, str])
        except (TextError, msgspec.DecodeError) as error:
            raise ReactorError(f"{pinned} is no manifest: {error}. `reactor mcp --manifest` prints one.") from None

    async def verify_integrity(self) -> Object:
        """Checks that no tool's definition has changed since this server started, or since it was built. On FAIL, stop
        and tell the user. It cannot see a change made on the way to you: for that, a host compares what it received
        with the resource flowscript://integrity/manifest."""
        now = hashes(self._tools)
        found = [
            {"tool": name, "expected_hash": self._expected.get(name), "current_hash": now.get(name)}
            | {"status": _verdict(self._expected, now, name), "build_time_status": _verdict(self._pinned, now, name)}
            for name in self._expected | now
        ]
        count_match = len(self._tools) == len(self._expected)
        passed = count_match and all(tool["status"] == tool["build_time_status"] == "pass" for tool in found)
        counts = {"tool_count": len(self._tools), "expected_tool_count": len(self._expected)}
        return {"verdict": "PASS" if passed else "FAIL", **counts, "count_match": count_match, "tools": found}

    def manifest(self) -> Object:
        return {
            "version": VERSION,
            "algorithm": "SHA-256",
            "canonicalization": "JSON with sorted keys and no whitespace, in UTF-8",
            "generated_at": self._started,
            "tool_count": len(self._expected),
            "tools": self._expected,
        }


def _verdict(expected: dict[str, str], now: dict[str, str], name: str) -> str:
    return "pass" if expected.get(name, "") == now.get(name) else "fail"
