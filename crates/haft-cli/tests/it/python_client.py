"""Calls `haft serve` with the official SDK, on each transport and in each revision."""

import asyncio
import sys

import httpx2
from mcp import Client, StdioServerParameters, types
from mcp.client.streamable_http import streamable_http_client

haft, url, token = sys.argv[1:]


async def approve(_context, question):
    assert "wipe" in question.message
    return types.ElicitResult(action="accept", content={})


async def use(server, mode, revision):
    async with Client(server, mode=mode, elicitation_callback=approve) as client:
        assert client.protocol_version == revision, client.protocol_version
        echo, wipe = (await client.list_tools()).tools
        assert echo.annotations.read_only_hint and wipe.annotations.destructive_hint
        assert (await client.call_tool("echo", {"a": "hi"})).content[0].text == "hi"
        assert (await client.call_tool("echo", {"b": 1})).is_error
        assert not (await client.call_tool("wipe")).is_error


async def main():
    headers = {"Authorization": f"Bearer {token}"}
    for mode, revision in [("auto", "2026-07-28"), ("legacy", "2025-11-25")]:
        await use(StdioServerParameters(command=haft, args=["serve"]), mode, revision)
        async with httpx2.AsyncClient(headers=headers, trust_env=False) as http:
            await use(streamable_http_client(url, http_client=http), mode, revision)


asyncio.run(main())
