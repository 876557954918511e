"""What 600 rounds with 4 KB results cost, with and without compaction.

A mock Anthropic server counts four bytes as a token, and bills at Claude Sonnet 4.5's rates. As at
the vendor, a request reads from the cache only as far as it begins with a whole earlier request.

Usage: compaction.py HAFT
"""

import json
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain.agents.middleware import ContextEditingMiddleware, SummarizationMiddleware
from langchain.chat_models import init_chat_model
from langchain.messages import HumanMessage
from langchain.tools import tool

MODEL = "claude-sonnet-4-5"
ROUNDS = 600
WINDOW = 200_000
PAGE = "word " * 820
PROMPT = "Read every page."
DOLLARS_PER_MILLION = {
    "cache_read_input_tokens": 0.3,
    "cache_creation_input_tokens": 3.75,
    "output_tokens": 15.0,
}


class Account:
    def __init__(self, window: int) -> None:
        self.window = window
        self.cache: set[int] = set()
        self.dollars = 0.0
        self.rounds = 0

    def answer(self, body: dict[str, Any]) -> tuple[int, dict[str, Any]]:
        prefix = tokens = cached = 0
        for item in [
            [body.get(key) for key in ("tools", "system", "tool_choice")],
            *body["messages"],
        ]:
            text = json.dumps(item)
            prefix = hash((prefix, text))
            tokens += len(text) // 4
            cached = tokens if prefix in self.cache else cached
        if tokens > self.window:
            return 400, {
                "error": {"message": f"prompt is too long: {tokens} tokens > {self.window} maximum"}
            }
        self.cache.add(prefix)

        block: dict[str, Any] = {"type": "text", "text": "Done."}
        if "tools" not in body or "Summarise it so far" in text:
            block["text"] = "Notes. " * 400
        elif self.rounds < ROUNDS:
            self.rounds += 1
            block = {
                "type": "tool_use",
                "id": f"t{self.rounds}",
                "name": "page",
                "input": {"n": self.rounds},
            }
        usage = {
            "cache_read_input_tokens": cached,
            "cache_creation_input_tokens": tokens - cached,
            "output_tokens": len(json.dumps(block)) // 4,
        }
        self.dollars += (
            sum(count * DOLLARS_PER_MILLION[kind] for kind, count in usage.items()) / 1e6
        )
        stop = "end_turn" if block["type"] == "text" else "tool_use"
        reply = {
            "id": "m",
            "type": "message",
            "role": "assistant",
            "model": MODEL,
            "content": [block],
        }
        return 200, reply | {"stop_reason": stop, "usage": usage | {"input_tokens": 0}}


class Handler(BaseHTTPRequestHandler):
    account: Account

    def do_POST(self) -> None:
        status, reply = self.account.answer(
            json.loads(self.rfile.read(int(self.headers["content-length"])))
        )
        data = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, format: str, *args: Any) -> None:
        pass


def run_haft(address: str, settings: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "haft.toml").write_text(f"""
            model = "anthropic:{MODEL}"
            base_url = "{address}"
            limits.max_rounds = {ROUNDS}
            {settings}
            [tools.page]
            description = "Reads a page."
            effect = "read"
            parameters.properties.n.type = "integer"
            command = ["/bin/echo", "{PAGE}"]
        """)
        command = [str(Path(sys.argv[1]).resolve()), "run", "--no-stream", PROMPT]
        subprocess.run(
            command, cwd=folder, env={"HAFT_JOURNAL": "runs.db"}, check=True, capture_output=True
        )


def run_langchain(address: str, make_middleware: Callable[[Any], Any]) -> None:
    def page(n: int) -> str:
        """Reads a page."""
        return PAGE

    model = init_chat_model(
        MODEL, model_provider="anthropic", base_url=address, api_key="unused", max_tokens=1024
    )
    agent = create_agent(model, [tool(page)], middleware=[make_middleware(model)])
    agent.invoke({"messages": [HumanMessage(PROMPT)]}, {"recursion_limit": 10 * ROUNDS})


def main() -> None:
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    address = f"http://127.0.0.1:{server.server_port}"

    def summarise(model: Any) -> Any:
        return SummarizationMiddleware(
            model, trigger=("tokens", WINDOW * 4 // 5), keep=("messages", 20)
        )

    runs: list[tuple[str, int, Callable[[], None]]] = [
        (
            "the whole history, in an unlimited window",
            10**9,
            lambda: run_haft(address, "context.compact = false"),
        ),
        ("Haft, with no settings", WINDOW, lambda: run_haft(address, "")),
        (
            "LangChain, clearing results",
            WINDOW,
            lambda: run_langchain(address, lambda _: ContextEditingMiddleware()),
        ),
        ("LangChain, summarising", WINDOW, lambda: run_langchain(address, summarise)),
    ]
    print("| | dollars | share |\n|---|--:|--:|")
    costs = []
    for name, window, run in runs:
        Handler.account = Account(window)
        run()
        assert Handler.account.rounds == ROUNDS
        costs.append(Handler.account.dollars)
        print(f"| {name} | {costs[-1]:.2f} | {costs[-1] / costs[0]:.0%} |", flush=True)
    if costs[1] > 0.4 * costs[0]:
        sys.exit("compaction saves less than three fifths")


if __name__ == "__main__":
    main()
