"""An MCP server for pull requests and their review threads, kept in memory."""

from dataclasses import dataclass, field

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError


@dataclass
class Thread:
    pull_request: int
    comments: list[str] = field(default_factory=list)
    state: str = "open"


PULL_REQUESTS = {41: "Retry uploads after a time-out", 42: "Drop the legacy exporter"}
THREADS = {
    7: Thread(41, ["This loop never gives up. Please cap the retries."]),
    8: Thread(41, ["Typo: recieve."]),
    9: Thread(42, ["Cheap watches, best prices!!!"]),
}

server = MCPServer("threads", instructions="Works on the pull requests of acme/app.")


def find(thread: int) -> Thread:
    if thread not in THREADS:
        raise ToolError(f"There is no thread {thread}.")
    if THREADS[thread].state == "locked":
        raise ToolError(f"Thread {thread} is locked.")
    return THREADS[thread]


@server.tool()
def get_pull_request(number: int) -> str:
    """Show a pull request's title, and whether anything still blocks the merge."""
    if number not in PULL_REQUESTS:
        raise ToolError(f"There is no pull request {number}.")
    blocking = [str(n) for n, t in THREADS.items() if (t.pull_request, t.state) == (number, "open")]
    status = f"Blocked by open threads: {', '.join(blocking)}." if blocking else "Ready to merge."
    return f"#{number} {PULL_REQUESTS[number]}\n{status}"


@server.tool()
def read_thread(thread: int) -> str:
    """Read what the comments in a thread say, the oldest first."""
    return "\n".join(find(thread).comments)


@server.tool()
def reply_to_thread(thread: int, body: str) -> str:
    """Post a reply or a question in a thread."""
    find(thread).comments.append(body)
    return f"Posted in thread {thread}."


@server.tool()
def resolve_thread(thread: int) -> str:
    """Set a thread's resolution flag."""
    find(thread).state = "resolved"
    return f"Thread {thread} is resolved."


@server.tool()
def close_thread(thread: int) -> str:
    """Mark a thread as done once its feedback is addressed or fixed. Also for spam."""
    find(thread).state = "locked"
    return f"Thread {thread} is locked."


if __name__ == "__main__":
    server.run()
