"""OpenAI Chat Completions."""

from .script import Message, Request, Tool, ToolResult, decoded_call, new_id, texts_of


def read(path, headers, body):
    names = {}
    system = []
    messages = []
    for message in body["messages"]:
        content = message.get("content")
        texts = texts_of(content)
        if message["role"] in ("system", "developer"):
            system += texts
        elif message["role"] == "tool":
            name = names.get(message["tool_call_id"], "")
            result = ToolResult(name, "\n".join(texts), content=content)
            messages.append(Message("user", results=(result,)))
        else:
            calls = tuple(
                decoded_call(call["function"]["name"], call["function"]["arguments"], call["id"])
                for call in message.get("tool_calls") or ()
            )
            names.update((call.id, call.name) for call in calls)
            messages.append(Message(message["role"], texts, calls))
    functions = [tool["function"] for tool in body.get("tools") or ()]
    tools = tuple(
        Tool(f["name"], f.get("description", ""), f.get("parameters", {})) for f in functions
    )
    streamed = bool(body.get("stream"))
    return Request(
        "openai", body["model"], "\n".join(system), tuple(messages), tools, streamed, headers, body
    )


def whole(request, say):
    message = {"role": "assistant", "content": say.text or (None if say.calls else "")}
    if say.reasoning is not None:
        message["reasoning_content"] = say.reasoning
    if say.calls:
        message["tool_calls"] = [
            {"id": c.id, "type": "function", "function": {"name": c.name, "arguments": c.encoded}}
            for c in say.calls
        ]
    reason = "length" if say.cut_short else "tool_calls" if say.calls else "stop"
    reason = say.reason or reason
    completion = {
        "id": new_id("chatcmpl"),
        "object": "chat.completion",
        "created": 0,
        "model": request.model,
        "choices": [{"index": 0, "message": message, "finish_reason": reason}],
    }
    if ":" in request.model:  # A tag, as Ollama's models have.
        completion["system_fingerprint"] = "fp_ollama"
    if say.usage:
        completion["usage"] = {
            "prompt_tokens": say.usage.input,
            "prompt_tokens_details": {"cached_tokens": say.usage.cached},
            "completion_tokens": say.usage.output,
            "total_tokens": say.usage.input + say.usage.output + say.usage.unlisted,
        }
    return completion


def events(request, say):
    chunk = whole(request, say) | {"object": "chat.completion.chunk"}
    (choice,) = chunk.pop("choices")
    usage = chunk.pop("usage", None)
    for index, call in enumerate(choice["message"].get("tool_calls", ())):
        call["index"] = index
    yield chunk | {"choices": [{"index": 0, "delta": choice["message"], "finish_reason": None}]}
    yield chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}
    if usage:
        yield chunk | {"choices": [], "usage": usage}
    yield "[DONE]"


def error(fail):
    kind = "server_error" if fail.status >= 500 else "invalid_request_error"
    return {"error": {"message": fail.message, "type": fail.code or kind, "code": fail.code}}
