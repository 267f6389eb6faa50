"""Gemini generateContent."""

import json

from .script import Call, Message, Request, Tool, ToolResult, texts_of

STATUSES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


def read(path, headers, body):
    model, _, method = path.rpartition("/")[2].rpartition(":")
    messages = tuple(_message(content) for content in body["contents"])
    tools = tuple(
        Tool(f["name"], f.get("description", ""), f.get("parametersJsonSchema", {}))
        for group in body.get("tools", ())
        for f in group.get("functionDeclarations", ())
    )
    system = "\n".join(texts_of(body.get("systemInstruction", {}).get("parts")))
    streamed = method == "streamGenerateContent"
    return Request("gemini", model, system, messages, tools, streamed, headers, body)


def _message(content):
    parts = content["parts"]
    calls = [part["functionCall"] for part in parts if "functionCall" in part]
    return Message(
        "assistant" if content.get("role") == "model" else "user",
        texts_of(parts),
        tuple(Call(call["name"], call.get("args", {})) for call in calls),
        tuple(_result(part["functionResponse"]) for part in parts if "functionResponse" in part),
    )


def _result(answer):
    response = answer["response"]
    said = response.get("output", response.get("error", response))
    text = said if isinstance(said, str) else json.dumps(said)
    return ToolResult(answer["name"], text, "error" in response, response)


def whole(request, say):
    parts = [{"text": say.text}] if say.text or not say.calls else []
    parts += [{"functionCall": {"name": c.name, "args": c.arguments}} for c in say.calls]
    reason = "MAX_TOKENS" if say.cut_short else "STOP"
    candidate = {"index": 0, "content": {"role": "model", "parts": parts}, "finishReason": reason}
    answer = {"candidates": [candidate], "modelVersion": request.model}
    if say.usage:
        answer["usageMetadata"] = {
            "promptTokenCount": say.usage.input,
            "cachedContentTokenCount": say.usage.cached,
            "candidatesTokenCount": say.usage.output,
            "totalTokenCount": say.usage.input + say.usage.output,
        }
    return answer


def events(request, say):
    yield whole(request, say)


def error(fail):
    status = fail.code or STATUSES.get(fail.status, "INTERNAL")
    return {"error": {"code": fail.status, "message": fail.message, "status": status}}
