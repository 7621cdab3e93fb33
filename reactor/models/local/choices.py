"""Tool calls for the embedded model, which makes them unreliably but keeps to a schema.

A turn is put to it as a closed choice between the tools and the answer, in a request that has no tools.
"""

from reactor.core.jsonvalue import Json, Object, text
from reactor.models.prompt import fenced, read_answer
from reactor.models.strict import closed

_ANSWER = "answer"
_HOW = (
    'Reply with one JSON object: {"tool": NAME, "arguments": {…}}. You are then shown the result. '
    f'When you have all that you need, use the tool "{_ANSWER}", whose arguments are your answer.'
)


def as_choice(request: Object, answer: Object) -> Object:
    """`answer` is the schema of the session's final answer."""
    tools = [tool["function"] for tool in request["tools"]]
    listed = "\n".join(f"- {t['name']}({', '.join(t['parameters']['properties'])}): {t['description']}" for t in tools)
    first, *rest = request["messages"]
    messages = [first | {"content": f"{first['content']}\n\n### Tools to call\n{listed}\n\n{_HOW}"}, *map(_plain, rest)]
    options = {tool["name"]: tool["parameters"] for tool in tools} | {_ANSWER: answer}
    schema: Object = {"anyOf": [closed({"tool": {"const": n}, "arguments": shape}) for n, shape in options.items()]}
    if definitions := {name: part for shape in options.values() for name, part in shape.get("$defs", {}).items()}:
        schema["$defs"] = definitions
    rest_of_it = {n: value for n, value in request.items() if n not in ("tools", "tool_choice", "parallel_tool_calls")}
    shape = {"type": "json_schema", "json_schema": {"name": "turn", "schema": schema}}
    return rest_of_it | {"messages": messages, "response_format": shape}


def as_call(message: Object) -> Object:
    """The message that a model with tools would have sent."""
    chosen = read_answer(str(message.get("content")))
    if not (isinstance(chosen, dict) and "tool" in chosen):
        return message
    arguments = text(chosen.get("arguments"))
    if chosen["tool"] == _ANSWER:
        return {"content": arguments}
    return {"tool_calls": [{"function": {"name": chosen["tool"], "arguments": arguments}}]}


def _plain(message: Json) -> Json:
    if message["role"] == "tool":
        return {"role": "user", "content": fenced("result", message["content"])}
    if message["role"] == "assistant":
        call = message["tool_calls"][0]["function"] if "tool_calls" in message else {}
        name, arguments = call.get("name", _ANSWER), call.get("arguments", message["content"])
        return {"role": "assistant", "content": f'{{"tool": {text(name)}, "arguments": {arguments}}}'}
    return message
