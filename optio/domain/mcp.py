"""MCP servers as users write them. A value of `env` or `headers` may refer to a secret as `${NAME}`."""

import re
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, Discriminator, Field, Tag

from optio.domain.errors import Invalid
from optio.domain.secrets import KEPT_BY_THE_GATEWAY
from optio.domain.values import AnyCase, Name, Record

_REFERENCE = re.compile(r"\$\{([A-Za-z_][A-Za-z0-9_]*)\}")


def _without_kept_secrets(text: str) -> str:
    for name in _REFERENCE.findall(text):
        if name.upper() in KEPT_BY_THE_GATEWAY:
            raise Invalid(f"{name} is never given to an MCP server. Store a secret of its own for it.")
    return text


def _url(text: str) -> str:
    if not re.fullmatch(r"https?://[^\s/@?#]+([/?]\S*)?", url := text.strip(), re.IGNORECASE):
        raise Invalid("must be an http or https address, with any credentials in `headers`")
    if _REFERENCE.search(url):
        raise Invalid("cannot refer to a secret. Put that in `headers`.")
    return url


_Text = Annotated[str, Field(max_length=30_000, pattern=r"^[^\x00]*$")]
_Value = Annotated[_Text, AfterValidator(_without_kept_secrets)]
_Word = Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_-]{0,99}$")]


class StdioServer(Record):
    """A program in the agent's sandbox, so the agent can read its secrets."""

    type: Annotated[Literal["stdio"], AnyCase] = "stdio"
    command: Name
    args: list[_Text] = Field(default_factory=list, max_length=100)
    env: dict[_Word, _Value] = Field(default_factory=dict, max_length=100)


class HttpServer(Record):
    """Streamable HTTP, through the gateway, so its secrets never enter the sandbox."""

    type: Annotated[Literal["http", "streamable-http"], AnyCase] = "http"
    url: Annotated[str, Field(max_length=2000), AfterValidator(_url)]
    headers: dict[_Word, _Value] = Field(default_factory=dict, max_length=100)


def _transport(server: Any) -> str:
    has_url = "url" in server if isinstance(server, dict) else isinstance(server, HttpServer)
    return "http" if has_url else "stdio"


McpServer = Annotated[
    Annotated[StdioServer, Tag("stdio")] | Annotated[HttpServer, Tag("http")], Discriminator(_transport)
]
McpServers = Annotated[dict[_Word, McpServer], Field(max_length=50)]


def secrets_of(server: McpServer) -> list[str]:
    values = server.env if isinstance(server, StdioServer) else server.headers
    return [name for value in values.values() for name in _REFERENCE.findall(value)]


def require_stdio_secrets(servers: McpServers, given_to_agent: Collection[str]) -> None:
    for name, server in servers.items():
        for secret in secrets_of(server) if isinstance(server, StdioServer) else ():
            if secret not in given_to_agent:
                raise Invalid(
                    f"The MCP server {name} runs beside the agent, which could read {secret}. "
                    f"Add {secret} to `secrets` to allow that."
                )


def filled(values: Mapping[str, str], secrets: Mapping[str, str]) -> dict[str, str]:
    return {
        key: _REFERENCE.sub(lambda found: secrets.get(found[1], found[0]), value)
        for key, value in values.items()
    }


def not_connected(name: str, cause: object) -> str:
    return f"The MCP server {name} failed to connect ({cause}). Correct it in `mcpServers`, then retry."
