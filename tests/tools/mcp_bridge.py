"""The official Python MCP client, driven by JSON lines: REVISION COMMAND [ARGUMENT...]."""

import json
import os
import sys
from typing import Any

import anyio
from mcp import Client, StdioServerParameters


async def answer(client: Client, request: dict[str, Any]) -> dict[str, Any]:
    if "tool" not in request:
        tools = (await client.list_tools()).model_dump(by_alias=True, exclude_none=True)
        return {**tools, "revision": client.protocol_version}
    with anyio.move_on_after(request.get("cancel_after")):
        result = await client.call_tool(request["tool"], request["arguments"])
        return result.model_dump(by_alias=True, exclude_none=True)
    return {"cancelled": True}


async def main(revision: str, command: str, *arguments: str) -> None:
    server = StdioServerParameters(command=command, args=list(arguments), env=dict(os.environ))
    async with Client(server, mode="legacy" if revision < "2026" else "auto") as client:
        while line := await anyio.to_thread.run_sync(sys.stdin.readline):
            print(json.dumps(await answer(client, json.loads(line))), flush=True)


anyio.run(main, sys.argv[1], sys.argv[2], *sys.argv[3:])
