"""A small MCP server that starts quickly, and a model that makes the calls it is told to."""

import shlex
import sys

import liftcheck
from support.model_server import Call, Say

PYTHON = shlex.quote(sys.executable)


def tool(name, /, description="", required=(), **properties):
    schema = {"type": "object", "properties": properties, "required": list(required)}
    return {"name": name, "description": description, "inputSchema": schema}


CLOSE = tool("close_thread", "Closes a thread.", ["id"], id={"type": "integer"})
SEARCH = tool("search", "Finds threads.", query={"type": "string"}, open={"type": "boolean"})


def server_source(tools=(CLOSE, SEARCH), on_call="return text('real')", on_start=""):
    """It lists one tool a page. `on_call` is the body of `call(name, arguments)`."""
    return f"""
import json, os, subprocess, sys, time
TOOLS = {list(tools)!r}
def text(words): return {{"content": [{{"type": "text", "text": words}}]}}
def call(name, arguments): {on_call}
{on_start}
for line in sys.stdin:
    request = json.loads(line)
    given = request.get("params") or {{}}
    if request["method"] == "initialize":
        result = {{"protocolVersion": "2025-06-18", "capabilities": {{"tools": {{}}}},
                  "serverInfo": {{"name": "threads", "version": "1"}},
                  "instructions": "Search before you close."}}
    elif request["method"] == "tools/list":
        page = int(given.get("cursor") or 0)
        result = {{"tools": [TOOLS[page]]}}
        if page + 1 < len(TOOLS):
            result["nextCursor"] = str(page + 1)
    elif request["method"] == "tools/call":
        result = call(given["name"], given.get("arguments"))
    else:
        continue
    reply = {{"error": result}} if "code" in result else {{"result": result}}
    print(json.dumps({{"jsonrpc": "2.0", "id": request["id"], **reply}}), flush=True)
"""


def in_turn(*calls):
    """A script that makes each call, given as (name, arguments), and then says "Done."."""

    def script(request):
        made = len(request.tool_results)
        return Say(calls=[Call(*calls[made])]) if made < len(calls) else "Done."

    return script


def run_with_tools(project, model_server, **options):
    project.write(".env", "ANTHROPIC_API_KEY=dummy-key-for-the-scripted-model\n")
    defaults = {"against": "none", "runs": 1, "store": ":memory:"}
    return liftcheck.run(
        project.root,
        agent="anthropic",
        model="claude-haiku-4-5",
        base_url=model_server.url,
        **defaults | options,
    )


def answers(project, model_server, suite, *calls, **case):
    """The results that the model is given for these calls, in a suite of one case."""
    project.write("tools.json", {"tools": [CLOSE, SEARCH]})
    cases = [{"id": "one", "prompt": "Go.", "equals": "Done.", **case}]
    project.write("evals/cases.json", {"tools": {"file": "tools.json"}, **suite, "cases": cases})
    model_server.script = in_turn(*calls)
    result = run_with_tools(project, model_server)
    return model_server.requests[-1].tool_results, result.trials()[0]
