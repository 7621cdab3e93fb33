"""What each construct of ProseScript gives, and what compile says of a script that is wrong."""

import random

import pytest
from support.scripts import compiled, fence, function, rendered, scripted, spends, words

GIVES = {
    'let a = 1\nconst b-c = "x"\na = [a, b-c, null, true, -2.5]\nreturn {out: a}': [1, "x", None, True, -2.5],
    'let a = 1\nlet b = {c: 2}\nreturn {\n  out: {\n    a, b\n    "c d": b.c  # why, and how\n  },\n}': {
        "a": 1,
        "b": {"c": 2},
        "c d": 2,
    },
    'let {a, b} = {a: 1, b: {c: "#"}}\nreturn "{a}{b.c} {b} \\{a\\} {} \\"\\u00e9"': '1# {"c":"#"} {a} {} "é',
    'let a = 2\nreturn """one\n  # "{a}"\n"""': 'one\n  # "2"\n',
    'return [items["0"].text, feed.items.length, inputs["feed.items"].length, prior]': ["a", 3, 3, None],
    "let n-1 = 7\nlet n = 3\nreturn [n-1, n-2, n - 1, n * 2.5, [1, 2].map(n, n + 1), n > 2 ? 1 : 0]": [
        *(7, 1, 2, 7.5, [2, 3], 1)
    ],
    "let a = {b: null}\nreturn [has(a.c), a.b == null || a.b.c > 1, has(a.b)]": [False, True, True],
    'let n = 2\nif n > 2:\n  return "a"\nelif **n == 2**:  # yes: this\n  return "b"\nelse:\n  return "c"': "b",
    'if items.length > 5 || "a:b" == "#": return 1\nelse: return 2': 2,
    "let all = []\nrepeat 3 as i:\n  all = all + [i]\nreturn all": [1, 2, 3],
    'for x, i in ["p", "q"]:\n  "{i}{x}"': ["0p", "1q"],
    'return for x, key in items:\n  "{key}{x.text}"': ["0a", "1b", "2c"],
    "if\xa0true:\n\xa0\xa0return\xa01": 1,
    "for x in [1, 2, 3]:\n  if x == 2:\n    return x\nreturn 0": 2,
    "let n = 0\nloop until n >= 3 (max: 10):\n  n = n + 1\nreturn n": 3,
    "let n = 5\nloop until n >= 3 (max: 10):\n  n = n + 1\nreturn n": 5,
    "n = 0\nloop (max: 4) as round:\n  n = round\nreturn n": 4,
    "let n = 0\nloop while n < 2 (max: 2):\n  n = n + 1\nreturn n": 2,
    "let n = 0\ntry:\n  loop until n > 9 (max: 2):\n    n = n + 1\ncatch:\n  null\nreturn n": 2,
    "loop until seen.n == 2 as i:\n  let seen = {n: i}\nreturn seen.n": 2,
    "loop for each x in [1, 2, 3] (max: 3):\n  x": [1, 2, 3],
    "parallel:\n  let a = 1\n  let b = 2\nreturn [a, b]": [1, 2],
    'return parallel ("first"):\n  throw "no"\n  "b"\n  "c"': "b",
    'return parallel ("any", count: 2):\n  "a"\n  throw "no"\n  "c"\n  "d"': ["a", "c"],
    'parallel (on-fail: "continue"):\n  let a = [][0]\n  let b = 2\nreturn [has(a.error), b]': [True, 2],
    'return parallel for x in [1, 0, 2] (on-fail: "ignore"):\n  4 / x': [4, 2],
    'let log = []\ntry:\n  throw "no"\ncatch as e:\n  log = [e.message]\nfinally:\n  log = log + [1]\nreturn log': [
        *("no", 1)
    ],
    "try:\n  try:\n    throw {code: 4}\n  catch:\n    throw\ncatch as e:\n  return e.code": 4,
    "return do fact(20)\nblock fact(n):\n  if n < 2:\n    return 1\n  let rest = do fact(n-1)\n  return n * rest": (
        2432902008176640000
    ),
    "block down(n):\n  if n > 0:\n    return do down(n - 1)\n  return top\nlet top = 9\nreturn do down(95)": 9,
    "let x = do:\n  let y = 1\n  return y + 1\nreturn [x, y]": [2, 1],
    "[1, 2, 3, 4]\n  | filter:\n    item > 1\n  | pmap:\n      let d = item * 2\n      d\n  | reduce(a, b): a + b": 18,
    "let n = 1\nlet m = items | map: item.text\n  | map:\n    let n = item\nreturn [n, m]": [1, ["a", "b", "c"]],
    "let out = 5\nlet other = 6": 5,
}


async def test_every_construct_runs_with_no_model(project):
    for n, script in enumerate(GIVES):
        scripted(project, script, f"job{n}")
    async with project.open(offline=True) as r:
        report = await r.ingest("feed", words("a", "b", "c"))
        assert [(d.node, d.reason) for d in report.dispositions if d.disposition != "rendered"] == []
        assert {script: r.truth(f"job{n}")["out"] for n, script in enumerate(GIVES)} == GIVES
    plan, found = compiled(project)
    assert not found
    assert not any(map(spends, plan.values()))
    assert project.replays()


FAILS = {
    "loop until false (max: 3):\n  1": "not done after 3 rounds",
    "loop for each x in [1, 2, 3] (max: 2):\n  x": "has 3 items, and its `max` of 2",
    "loop while true:\n  1": "more than 100 rounds",
    "block again():\n  do again()\ntry:\n  do again()\ncatch:\n  return 1": "more than 100 deep",
    "repeat 1000000000:\n  1": "more than 200,000 statements",
    'let s = "ab"\nrepeat 99:\n  s = "{s}{s}"': "more than 16 MiB",
    "let s = []\nrepeat 99:\n  s = [s]\nreturn s": "nested",
    'throw "no stock"': "the script threw: no stock",
    'return items["0"].txet': '`items.0.txet` cannot be read: {"id":"0","text":"a"} has no "txet". Did you mean',
    "return prior.n + 1": '`prior.n` cannot be read: null has no "n"',
    "for x in 3:\n  x": "only a list or a collection has items",
    'parallel ("first"):\n  throw "a"\n  throw "b"': "threw: a",
    "return {other: items}": "`out` is missing",
}


async def test_a_bound_or_a_fault_is_a_failed_receipt(project):
    for n, script in enumerate(FAILS):
        scripted(project, script, f"job{n}")
    async with project.open(offline=True) as r:
        reasons = {d.node: d.reason for d in (await r.ingest("feed", words("a"))).dispositions}
        assert len([receipt for receipt in r.ledger.all() if receipt["status"] == "failed"]) == len(FAILS)
    for n, reason in enumerate(FAILS.values()):
        assert reason in reasons[f"job{n}"]
    assert project.replays()


@pytest.mark.parametrize(
    ("script", "code", "line", "said"),
    [
        ('let a = 1\n\nlet b = call shuot\n  text: "a"', "unknown_call", "let b = call shuot", "Did you mean `shout`?"),
        ("# one\nreturn call shout", "missing_argument", "return call shout", "`shout` needs `text`"),
        ('call shout\n  text: "a"\n  txet: 1', "unknown_argument", "call shout", "no parameter `txet`"),
        ("call shout\n  text: 1", "bad_argument", "call shout", "`text` must be of type string"),
        ("call shout\n  text: nothing", "unknown_name", "text: nothing", "nothing is called `nothing`"),
        ('return """a\nb {itmes}"""', "unknown_name", 'b {itmes}"""', "Did you mean `items`?"),
        ("call feed", "unknown_call", "call feed", "List it under Requires"),
        ("const a = 1\na = 2", "bad_script", "a = 2", "is a constant"),
        ("let n = 0\nparallel for x in items:\n  n = n + 1", "bad_script", "n = n + 1", "shared by parallel rounds"),
        ("block b(x):\n  x\ndo b()", "missing_argument", "do b()", "takes (x), and is given 0"),
        ('call shout\n  text: "a"\n  retry: many', "bad_script", "retry: many", "whole number"),
        ('parallel ("most"):\n  1', "bad_script", 'parallel ("most"):', '"first"'),
        ("session: nobody", "bad_script", "session: nobody", "no agent `nobody`"),
        ("let {a, c} = call pair", "unknown_output", "let {a, c} = call pair", "returns no `c`"),
        ('let {c} = call shout\n  text: "a"', "unknown_output", "let {c} = call shout", "returns no `c`"),
    ],
)
def test_a_wrong_call_is_an_error_and_any_other_fault_a_warning(project, script, code, line, said):
    scripted(project, script)
    function(project)
    function(project, "pair", parameters="None.", returns=["`a` (string)", "`b` (string)"])
    plan, [(found, text), *rest] = compiled(project)
    assert (found.code, text) == (code, line)
    assert said in found.message
    if code in ("unknown_name", "bad_script"):
        assert (found.severity, plan["job"]["body"]["kind"], rest[0][0].code) == ("warning", "model", "not_script")
    else:
        assert (found.severity, plan, rest) == ("error", None, [])


def test_a_call_to_a_declared_delegate_is_left_to_the_model_and_a_lost_gate_is_a_warning(project):
    scripted(project, 'call scout\ngate "Send?"', shape="- `self`: plan\n- `delegates`:\n  - `scout`: look around")
    plan, [(found, _)] = compiled(project)
    assert (plan["job"]["body"]["kind"], found.severity, found.code) == ("model", "warning", "not_script")
    assert "is a delegate" in found.message and "will ask nobody" in found.message


@pytest.mark.parametrize(
    "execution",
    [
        "Count the items, and say how many.",
        fence("let n = call nobody\nwork out the total, don't guess"),
        fence("return tally(items)"),
        fence("repeat 2:\n  call nobody\n  break"),
        fence("if " + "it's " * 500),
        fence("return " + "[" * 5000),
        fence("\n".join(" " * n + "do:" for n in range(200))),
    ],
    ids=range(7),
)
async def test_plain_language_and_pseudocode_go_to_the_model_with_a_note(project, endpoint, execution):
    project.gateway()
    project.node("job", requires=["`feed`"], maintains=["`out` (integer)"], execution=execution)
    _, [(found, _)] = compiled(project)
    assert (found.severity, found.code) == ("note", "not_script" if "```" in execution else "plain_execution")
    assert await rendered(project) == {"out": 1}
    assert execution in endpoint.requests[0].text


def test_layout_comments_and_models_are_not_in_the_fingerprint(project):
    def fingerprint(script, model="small"):
        scripted(project, script)
        function(project, runtime=[f"`model`: {model}"])
        return compiled(project)[0]["job"]["fingerprint"]

    first = fingerprint('if items.length > 1:\n  call shout\n    text: "a"')
    assert first == fingerprint('# why\n\nif items.length > 1:  # so\n    call shout\n\t\ttext: "a"', "large")
    assert first != fingerprint('if items.length > 1:\n  call shout\n    text: "b"')


def test_no_mangled_script_breaks_compile(project):
    rng, scripts = random.Random(6), [*GIVES, *FAILS]
    function(project)
    for n in range(400):
        text = rng.choice(scripts)
        for _ in range(rng.randint(1, 3)):
            at, other = rng.randrange(len(text)), rng.choice(scripts)
            piece = rng.choice([other[rng.randrange(len(other)) :][:25], "call shout", 'session "', "\n  ", "", "é\0"])
            text = text[:at] + piece + text[at + rng.randint(0, 3) :] or "x"
        scripted(project, text, f"job{n}")
    _, found = compiled(project)
    assert {diagnostic.severity for diagnostic, _ in found} >= {"error", "note"}
