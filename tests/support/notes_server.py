"""A real MCP server, whose one tool writes to the SQLite file in $NOTES_DB. With a port, it serves HTTP."""

import os
import sqlite3
import sys

from mcp.server import MCPServer

server = MCPServer("notes")


@server.tool()
def add_note(text: str) -> str:
    """Store a note."""
    with sqlite3.connect(os.environ["NOTES_DB"]) as db:
        db.execute("CREATE TABLE IF NOT EXISTS notes (text)")
        db.execute("INSERT INTO notes VALUES (?)", [text])
        return f"{db.execute('SELECT count(*) FROM notes').fetchone()[0]} stored"


if __name__ == "__main__":
    server.run("streamable-http", port=int(sys.argv[1])) if sys.argv[1:] else server.run("stdio")
