"""Every setting, read from the environment as `OPTIO_` plus its name in capitals."""

import os
import re
from contextlib import suppress
from decimal import Decimal
from itertools import cycle
from pathlib import Path
from typing import Annotated, Literal
from urllib.parse import urlsplit

from pydantic import (
    AfterValidator,
    AliasChoices,
    BeforeValidator,
    Field,
    FilePath,
    PositiveInt,
    SecretStr,
    ValidationInfo,
    field_validator,
)
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from optio.domain import admittance
from optio.domain.errors import Invalid
from optio.domain.values import AnyCase

Runtime = Literal["local", "kubernetes", "none"]
Milliseconds = PositiveInt
Days = Annotated[float, Field(gt=0, le=36_500)]


def _user_folder(variable: str, default: str) -> Path:
    return Path(os.environ.get(variable) or Path.home() / default) / "optio"


def _separated_by(separator: str) -> BeforeValidator:
    def split(value: object) -> object:
        if not isinstance(value, str):
            return value
        return [item.strip() for item in value.split(separator) if item.strip()]

    return BeforeValidator(split)


def host_and_port(address: str) -> tuple[str, int]:
    parts = urlsplit("//" + address.removeprefix("http://"))
    if not parts.hostname or parts.path or parts.username:
        raise Invalid("must name only a host and a port, with plain http if it is a URL")
    return parts.hostname, parts.port or 80


def _postgres_servers(url: str) -> list[tuple[str, int]]:
    """As libpq reads them: a URL may name several, and may name them in its query."""
    from psycopg import ProgrammingError, conninfo  # slow to load

    with suppress(ProgrammingError, ValueError):  # their messages quote the password
        given = conninfo.conninfo_to_dict(url)
        hosts = str(given.get("hostaddr") or given.get("host") or "").split(",")
        ports = [int(port or 5432) for port in str(given.get("port", "")).split(",")]
        if not any("@" in host for host in hosts):
            return [(host, port) for host, port in zip(hosts, cycle(ports)) if host and host[0] != "/"]
    raise Invalid(
        "must be like postgresql://user:password@host/database, with only libpq's parameters, "
        "and with any %, / or @ in the password percent-encoded"
    )


def _database_url(secret: SecretStr) -> SecretStr:
    url = re.sub(r"^(postgres\w*)\+\w+:", r"\1:", secret.get_secret_value().strip())  # SQLAlchemy's driver
    _postgres_servers(url)
    return SecretStr(url)


BaseUrl = Annotated[
    str, BeforeValidator(lambda url: url.strip().rstrip("/")), Field(pattern=r"^https?://[^\s/]\S*$")
]
_HOST_AND_PORT = AfterValidator(lambda address: host_and_port(address) and address)
Address = Annotated[str, Field(pattern=r":\d+$"), _HOST_AND_PORT]
_RULES = BeforeValidator(lambda rules: admittance.parse_rules(rules) if isinstance(rules, str) else rules)


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="OPTIO_", env_ignore_empty=True, populate_by_name=True, use_attribute_docstrings=True
    )

    host: str = Field("127.0.0.1", validation_alias=AliasChoices("OPTIO_HOST", "API_HOST"))
    """The address that the API listens on."""
    port: int = Field(4000, ge=1, le=65535, validation_alias=AliasChoices("OPTIO_PORT", "API_PORT"))
    """The API's port."""
    public_url: BaseUrl | None = None
    """The address at which people and webhooks reach the API."""
    data_dir: Path = Field(default_factory=lambda: _user_folder("XDG_DATA_HOME", ".local/share"))
    """Holds the embedded servers' data, generated keys, git caches and local sandboxes."""
    cache_dir: Path = Field(default_factory=lambda: _user_folder("XDG_CACHE_HOME", ".cache"))
    """Holds fetched programs. Installs may share it."""
    conda_channel: str = "conda-forge"
    """Where servers and system programs are fetched from: a channel's name, or a mirror's URL."""
    npm_registry: BaseUrl = "https://registry.npmjs.org"
    """Where agent CLIs are fetched from."""

    database_url: Annotated[SecretStr, AfterValidator(_database_url)] | None = None
    """Your own PostgreSQL, as `postgresql://user:password@host/database`."""
    temporal_address: Address | None = None
    """Your own Temporal, as `host:port`."""
    temporal_namespace: str = "default"
    """The Temporal namespace."""
    temporal_api_key: SecretStr | None = None
    """For Temporal Cloud. It turns TLS on."""
    temporal_tls: bool = False
    """Reach Temporal over TLS. Each of the next three turns it on too."""
    temporal_tls_ca: FilePath | None = None
    """The certificate that Temporal's must be signed by, if that is not a public one."""
    temporal_tls_cert: FilePath | None = None
    """Optio's certificate, for mutual TLS."""
    temporal_tls_key: FilePath | None = None
    """That certificate's key."""
    temporal_ui_url: BaseUrl | None = None
    """Where people open Temporal's UI. Each task's page links to its workflow there."""

    admin_token: SecretStr | None = None
    """The first owner's token. Unset, one is made and kept in the data folder."""
    encryption_key: SecretStr | None = None
    """Encrypts secrets at rest. Unset, `optio up` makes one and keeps it in the data folder."""
    auth_disabled: bool = False
    """Treat every caller as the first owner."""
    allowed_origins: Annotated[list[str], NoDecode, _separated_by(",")] = []
    """Other web origins that may call the API, separated by commas."""

    oidc_issuer: BaseUrl | None = None
    """An OpenID Connect provider, for single sign-on."""
    oidc_client_id: str | None = None
    """Optio's client id there."""
    oidc_client_secret: SecretStr | None = None
    """That client's secret."""
    oidc_roles: Annotated[admittance.Rules, NoDecode, _RULES] = {}
    """Who is admitted, as in `@example.com=viewer, platform=admin`: domains and groups, with their roles."""
    oidc_scopes: str = "openid email profile"
    """Some providers tell of groups only with the scope `groups`."""
    oidc_groups_claim: str = "groups"
    """The claim that lists a person's groups."""

    runtime: Runtime = "local"
    """Where agents run. `none` runs them with no isolation, as your own user."""
    agent_path: Annotated[list[Path], NoDecode, _separated_by(os.pathsep)] = []
    """Folders mounted read-only in local sandboxes, first on their `PATH`. A CLI there is not fetched."""
    anthropic_url: BaseUrl = "https://api.anthropic.com"
    """Where the gateway sends Anthropic calls."""
    openai_url: BaseUrl = "https://api.openai.com/v1"
    """Where the gateway sends OpenAI calls: any compatible address will do."""
    gemini_url: BaseUrl = "https://generativelanguage.googleapis.com"
    """Where the gateway sends Gemini calls."""
    git_author_name: str = "Optio"
    """The author of agents' commits."""
    git_author_email: str = "optio@users.noreply.invalid"
    """That author's address."""

    gateway_url: Annotated[BaseUrl, _HOST_AND_PORT] | None = None
    """Where pods find the gateway, as `http://host:port`. The Kubernetes runtime needs it."""
    gateway_listen: Address | None = None
    """Where a worker's gateway listens for pods, as `host:port`. By default, those of its URL."""
    namespace: str = "optio"
    """The Kubernetes namespace that pods run in."""
    agent_image: str = "docker.io/library/python:3.13"
    """The image of pods whose repo or definition names none. It needs Python and git."""
    image_pull_policy: Literal["Always", "IfNotPresent", "Never"] = "IfNotPresent"
    """When a node pulls a pod's image."""
    image_pull_secrets: Annotated[list[str], NoDecode, _separated_by(",")] = []
    """Kubernetes Secrets with which to pull images, separated by commas."""
    agent_node_selector: dict[str, str] = {}
    """The labels of the nodes that pods may run on, as a JSON object."""
    agent_tolerations: list[dict[str, str | int]] = []
    """The pods' tolerations, as a JSON list."""
    service_account_name: str | None = None
    """The pods' service account. Its token is never mounted."""

    max_concurrent: PositiveInt = 5
    """Repo tasks whose agents may work at once."""
    max_workflow_concurrent: PositiveInt = 5
    """Standalone runs whose agents may work at once."""
    default_budget_usd: Decimal = Field(Decimal(25), gt=0)
    """What a task may spend if it sets no `budgetUsd`."""
    turn_timeout_ms: Milliseconds = 2 * 3600_000
    """How long one execution of an agent may last."""
    repo_init_timeout_ms: Milliseconds = 600_000
    """How long an image pull, a fetch, a checkout or a push may take."""
    retry_delay_ms: Milliseconds = 5_000
    """The wait before the first automatic retry. It doubles with each."""
    stall_threshold_ms: Milliseconds = 300_000
    """Silence after which a running task is shown as stalled."""
    stall_limit_ms: Milliseconds = 1_800_000
    """Silence after which an agent is stopped."""
    stop_grace_ms: Milliseconds = 5_000
    """How long a stopped agent has between SIGTERM and SIGKILL."""
    pod_schedule_timeout_ms: Milliseconds = 60_000
    """How long a pod may wait for a node before its task is tried again."""
    repo_pod_idle_ms: Milliseconds = 600_000
    """How long a repo's sandbox is kept with no work."""
    workflow_pod_idle_ms: Milliseconds = 600_000
    """How long a definition's sandbox is kept with no work."""
    pr_watch_interval: Milliseconds = 30_000
    """The longest gap between looks at a pull request while its checks run."""
    max_auto_resumes: PositiveInt = 10
    """How often a task is resumed with no person, where its repo sets no cap."""
    checks_grace_ms: Milliseconds = 120_000
    """How long a new commit has to get its first check."""
    checks_settle_ms: Milliseconds = 15_000
    """How long checks must stay green, with none added, before an automatic merge."""
    checks_timeout_ms: Milliseconds = 6 * 3600_000
    """How long checks may stay unfinished before a person is asked."""
    health_check_interval: Milliseconds = 30_000
    """The gap between sweeps for idle sandboxes, and for work whose hint was lost."""
    reconcile_resync_interval: Milliseconds = 300_000
    """The gap between checks that every live task has its workflow."""

    log_format: Literal["text", "json"] = "text"
    """Of Optio's own log."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], AnyCase] = "warning"
    """At `info`, each change of a task's state is logged."""
    metrics_listen: Address | None = None
    """Where to serve `/metrics` and `/alive`, with no authentication, as `host:port`."""
    log_retention_days: Days | None = None
    """How long a finished run keeps its log and its saved work. By default, for ever."""
    run_retention_days: Days | None = None
    """How long a finished run is kept. By default, for ever."""
    ledger_retention_days: Days | None = None
    """How long the record of spending and the audit are kept. By default, for ever."""

    @field_validator("data_dir", "cache_dir")
    @classmethod
    def _absolute(cls, path: Path) -> Path:
        return path.expanduser().resolve()

    @field_validator("gateway_url")
    @classmethod
    def _needed_by_pods(cls, url: str | None, others: ValidationInfo) -> str | None:
        if not url and others.data.get("runtime") == "kubernetes":
            raise Invalid("must be set to the address at which pods reach the gateway, as http://host:port")
        return url

    @field_validator("oidc_roles")
    @classmethod
    def _needed_to_sign_on(cls, rules: admittance.Rules, others: ValidationInfo) -> admittance.Rules:
        given = others.data
        if given.get("oidc_issuer") and not (
            rules and given.get("oidc_client_id") and given.get("public_url")
        ):
            raise Invalid("must be set for single sign-on, as must OPTIO_OIDC_CLIENT_ID and OPTIO_PUBLIC_URL")
        return rules

    def url_of(self, provider: str) -> str:
        urls = {"anthropic": self.anthropic_url, "openai": self.openai_url, "gemini": self.gemini_url}
        return urls[provider]

    @property
    def own_servers(self) -> list[tuple[str, int]]:
        """The hosts and ports of PostgreSQL and Temporal, which no sandbox may reach."""
        servers = _postgres_servers(self.database_url.get_secret_value()) if self.database_url else []
        return servers + ([host_and_port(self.temporal_address)] if self.temporal_address else [])

    @property
    def gateway_address(self) -> tuple[str, int] | None:
        """The host and port on which the gateway listens for pods. None if there are no pods."""
        if self.runtime != "kubernetes" or not self.gateway_url:
            return None
        return host_and_port(self.gateway_listen or self.gateway_url)

    @property
    def gateway_dir(self) -> Path:
        """Each worker's gateway listens here, on `*.gateway` and `*.proxy` Unix sockets."""
        return self.data_dir / "gateway"
