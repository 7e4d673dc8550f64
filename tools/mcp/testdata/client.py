"""Calls the served agent with the official client, and prints each result as JSON."""

import asyncio
import json
import sys

from mcp import Client, StdioServerParameters, types

program, mode, action = sys.argv[1:]


async def elicit(context, params):
    print(json.dumps({"asked": params.message}, ensure_ascii=False))
    content = {"answer": "Wuhan"} if params.requested_schema.get("properties") else {}
    return types.ElicitResult(action=action, content=content if action == "accept" else None)


async def main():
    server = StdioServerParameters(command=program, env={"ERRAND_TEST_ROLE": "agent"})
    async with Client(server, mode=mode, elicitation_callback=None if action == "none" else elicit) as client:
        (tool,) = (await client.list_tools()).tools
        result = await client.call_tool(tool.name, {"task": "取消订单 17"})
        print(json.dumps({"tool": tool.name, **result.structured_content}, ensure_ascii=False))


asyncio.run(main())
