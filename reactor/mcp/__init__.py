"""Tools for agents: as plain functions, and behind an MCP server. See docs/reference/mcp.md."""
