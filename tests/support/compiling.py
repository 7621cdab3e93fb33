"""`reactor compile` in this process, for speed."""

import json

from support.asking import invoke


def report_of(project, *flags):
    return invoke("compile", project.folder, "--json", "--explain", *flags).json


def compiled(project, *flags):
    """The report, and each node's entry in the lock."""
    report = report_of(project, *flags)
    assert report["status"] != "error", report
    return report, {n["name"]: n for n in json.loads((project.folder / "reactor.lock").read_text())["plan"]["nodes"]}


def errors(project):
    return [found for found in report_of(project, "--offline")["diagnostics"] if found["severity"] == "error"]


def inputs(node):
    return ["each " * need.get("each", False) + need["name"] for need in node.get("needs", [])]


def rules(node):
    return {(rule["kind"], ".".join(rule["part"] + rule["path"])) for rule in node.get("canonicalizer", [])}
