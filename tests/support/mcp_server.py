"""A real MCP server over stdio."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("sums")


@server.tool(structured_output=False)
def add(a: int, b: int) -> str:
    return f"The sum is {a + b}."


if __name__ == "__main__":
    server.run()
