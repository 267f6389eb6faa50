"""Anthropic Messages."""

from .script import Call, Message, Request, Tool, ToolResult, new_id, texts_of

ERROR_TYPES = {
    400: "invalid_request_error",
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    429: "rate_limit_error",
    529: "overloaded_error",
}


def read(path, headers, body):
    names = {}
    messages = []
    for message in body["messages"]:
        blocks = [] if isinstance(message["content"], str) else message["content"]
        calls = [Call(b["name"], b["input"], b["id"]) for b in blocks if b["type"] == "tool_use"]
        names.update((call.id, call.name) for call in calls)
        results = [_result(block, names) for block in blocks if block["type"] == "tool_result"]
        texts = texts_of(message["content"])
        messages.append(Message(message["role"], texts, tuple(calls), tuple(results)))
    tools = tuple(
        Tool(tool["name"], tool.get("description", ""), tool.get("input_schema", {}))
        for tool in body.get("tools", ())
    )
    system = "\n".join(texts_of(body.get("system")))
    streamed = bool(body.get("stream"))
    return Request(
        "anthropic", body["model"], system, tuple(messages), tools, streamed, headers, body
    )


def _result(block, names):
    content = block.get("content")
    name = names.get(block["tool_use_id"], "")
    return ToolResult(name, "\n".join(texts_of(content)), bool(block.get("is_error")), content)


def whole(request, say):
    content = [{"type": "text", "text": say.text}] if say.text else []
    if say.reasoning is not None:
        content.insert(0, {"type": "thinking", "thinking": say.reasoning, "signature": "c2ln"})
    content += [
        {"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments}
        for call in say.calls
    ]
    reason = "max_tokens" if say.cut_short else "tool_use" if say.calls else "end_turn"
    reason = say.reason or reason
    message = {
        "id": new_id("msg"),
        "type": "message",
        "role": "assistant",
        "model": request.model,
        "content": content,
        "stop_reason": reason,
        "stop_sequence": None,
    }
    if say.usage:
        message["usage"] = {
            "input_tokens": say.usage.fresh,
            "cache_read_input_tokens": say.usage.cached,
            "cache_creation_input_tokens": say.usage.written,
            "output_tokens": say.usage.output,
        }
    return message


def events(request, say):
    message = whole(request, say)
    usage = message.get("usage", {})
    opening = {"content": [], "stop_reason": None, "usage": {**usage, "output_tokens": 1}}
    yield {"type": "message_start", "message": message | opening}
    arguments = (call.encoded for call in say.calls)
    for index, block in enumerate(message["content"]):
        if block["type"] == "text":
            empty, delta = {"text": ""}, {"type": "text_delta", "text": block["text"]}
        elif block["type"] == "thinking":
            empty, delta = {"thinking": ""}, {"type": "thinking_delta", "thinking": say.reasoning}
        else:
            empty = {"input": {}}
            delta = {"type": "input_json_delta", "partial_json": next(arguments)}
        yield {"type": "content_block_start", "index": index, "content_block": block | empty}
        yield {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    ending = {"stop_reason": message["stop_reason"], "stop_sequence": None}
    yield {"type": "message_delta", "delta": ending, "usage": usage}
    yield {"type": "message_stop"}


def error(fail):
    kind = fail.code or ERROR_TYPES.get(fail.status, "api_error")
    return {"type": "error", "error": {"type": kind, "message": fail.message}}
