"""A real MCP client, over stdio."""

import asyncio
import os

from mcp import Client, StdioServerParameters

from support.processes import TREEHOLD


def client(*arguments, command=(*TREEHOLD, "mcp"), **options):
    server = StdioServerParameters(
        command=command[0], args=[*command[1:], *map(str, arguments)], env=dict(os.environ)
    )
    return Client(server, **options)


def talk(conversation, *arguments, **options):
    async def main():
        async with client(*arguments, **options) as connected:
            return await conversation(connected)

    return asyncio.run(asyncio.wait_for(main(), 120))
