"""An echo tool on the official SDK's server: on stdio, or on the port that is given."""

import sys

from mcp.server import MCPServer

server = MCPServer("echo", log_level="ERROR")


@server.tool(structured_output=False)
async def echo(text: str) -> str:
    """Repeats a text."""
    return text


if len(sys.argv) > 1:
    server.run("streamable-http", port=int(sys.argv[1]), json_response=True, stateless_http=True)
else:
    server.run()
