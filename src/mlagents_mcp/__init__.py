"""Unity ML-Agents training over MCP and from a terminal. Every module is internal."""

__version__ = "1.2.0"
