"""Starting and signalling workflows."""

import logging
from collections.abc import Awaitable
from dataclasses import dataclass, replace
from datetime import timedelta
from functools import cache, partial
from typing import Any
from uuid import UUID

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.runtime import LogForwardingConfig, LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from optio.domain.errors import CannotStart, Curable
from optio.domain.runs import Kind
from optio.domain.text import cut
from optio.domain.workflows import LOOK_AGAIN, WORKFLOW_OF, Attempt
from optio.settings import Settings

RPC_TIMEOUT = timedelta(seconds=5)

_LONGEST_SUBJECT = 200  # a keyword holds 255 characters, and a summary 400 bytes
_PASSING = (
    RPCStatusCode.UNAVAILABLE,
    RPCStatusCode.DEADLINE_EXCEEDED,
    RPCStatusCode.CANCELLED,
    RPCStatusCode.RESOURCE_EXHAUSTED,
)
_TASK = SearchAttributeKey.for_keyword("OptioTask")
_SUBJECT = SearchAttributeKey.for_keyword("OptioSubject")
_AGENT = SearchAttributeKey.for_keyword("OptioAgent")


@dataclass(frozen=True)
class Label:
    """What an operator sees of a workflow in Temporal's UI."""

    kind: Kind
    subject: str
    agent_type: str


class Temporal:
    def __init__(self, client: Client, install_id: UUID) -> None:
        self.client = client
        self.task_queue = f"optio-{install_id.hex[:12]}"  # so that installs may share a namespace
        self._searchable: bool | None = None

    @classmethod
    async def connect(cls, settings: Settings, install_id: UUID) -> "Temporal":
        address, key = settings.temporal_address or "", settings.temporal_api_key
        files = {
            "server_root_ca_cert": settings.temporal_tls_ca,
            "client_cert": settings.temporal_tls_cert,
            "client_private_key": settings.temporal_tls_key,
        }
        given: dict[str, Any] = {name: path.read_bytes() for name, path in files.items() if path}
        try:
            client = await Client.connect(
                address,
                namespace=settings.temporal_namespace,
                api_key=key.get_secret_value().strip() if key else None,
                tls=TLSConfig(**given) if given else settings.temporal_tls or bool(key),
                runtime=_runtime(),
            )
            ours = DescribeNamespaceRequest(namespace=client.namespace)
            await client.workflow_service.describe_namespace(ours, retry=True, timeout=RPC_TIMEOUT)
            return cls(client, install_id)
        except (RuntimeError, ValueError, RPCError) as error:
            raise CannotStart(
                f"Cannot reach Temporal at {address}. Check the OPTIO_TEMPORAL_ settings. ({error})"
            ) from None

    async def ensure(self, attempt: Attempt, label: Label, *, wake: bool) -> None:
        """Start the attempt's workflow. If it is running, wake it or leave it be."""
        subject = cut(label.subject, _LONGEST_SUBJECT)
        try:
            start = partial(
                self.client.start_workflow,
                WORKFLOW_OF[label.kind],
                attempt,
                id=attempt.workflow_id,
                task_queue=self.task_queue,
                static_summary=f"{label.agent_type} on {subject}, attempt {attempt.number}",
                search_attributes=await self._search_attributes(
                    {_TASK: str(attempt.run_id), _SUBJECT: subject, _AGENT: label.agent_type}
                ),
                rpc_timeout=RPC_TIMEOUT,
            )
            try:
                await start(request_eager_start=True)  # which Temporal does not allow with a signal
            except WorkflowAlreadyStartedError:
                if wake:
                    await start(start_signal=LOOK_AGAIN)
        except RPCError as error:
            self._searchable = None  # a Temporal that lost its store has lost the attributes too
            raise Curable(f"Temporal did not take a workflow: {error}") from error

    async def running(self) -> set[str]:
        """The ids of this install's workflows. The list may be behind, and is empty if it cannot be had."""
        ours = f"TaskQueue = '{self.task_queue}' AND ExecutionStatus = 'Running'"
        try:
            return {each.id async for each in self.client.list_workflows(ours, rpc_timeout=RPC_TIMEOUT)}
        except RPCError:
            return set()

    async def _search_attributes(
        self, values: dict[SearchAttributeKey[str], str]
    ) -> TypedSearchAttributes | None:
        if self._searchable is None:
            self._searchable = await self._register_search_attributes()
        pairs = [SearchAttributePair(key, value) for key, value in values.items()]
        return TypedSearchAttributes(pairs) if self._searchable else None

    async def _register_search_attributes(self) -> bool:
        """Some servers, such as Temporal Cloud, leave that to their operators, who may have done it."""
        names = [key.name for key in (_TASK, _SUBJECT, _AGENT)]
        keywords = dict.fromkeys(names, IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD)
        request = AddSearchAttributesRequest(namespace=self.client.namespace, search_attributes=keywords)
        using_them = " AND ".join(f"{name} = ''" for name in names)
        return await _is_allowed(
            self.client.operator_service.add_search_attributes(request, timeout=RPC_TIMEOUT)
        ) or await _is_allowed(self.client.count_workflows(using_them, rpc_timeout=RPC_TIMEOUT))


@cache
def _runtime() -> Runtime:
    """By default the SDK's core prints coloured text of its own, which would break a log of JSON lines."""
    to_our_log = LogForwardingConfig(logging.getLogger("temporalio.core"))
    return Runtime(telemetry=TelemetryConfig(logging=replace(LoggingConfig.default, forwarding=to_our_log)))


async def _is_allowed(call: Awaitable[object]) -> bool:
    try:
        await call
    except RPCError as error:
        if error.status in _PASSING:
            raise
        return False
    return True
