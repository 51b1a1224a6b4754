"""Starting and signalling workflows."""

from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from typing import Any
from uuid import UUID

from temporalio.api.enums.v1 import IndexedValueType
from temporalio.api.operatorservice.v1 import AddSearchAttributesRequest
from temporalio.client import Client
from temporalio.common import (
    SearchAttributeKey,
    SearchAttributePair,
    TypedSearchAttributes,
)
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError, RPCStatusCode, TLSConfig

from optio.domain.errors import CannotStart, Curable
from optio.domain.runs import Kind
from optio.domain.workflows import LOOK_AGAIN, WORKFLOW_OF, Attempt
from optio.settings import Settings

RPC_TIMEOUT = timedelta(seconds=5)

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
            )
            return cls(client, install_id)
        except (RuntimeError, ValueError) as error:
            raise CannotStart(
                f"Cannot reach Temporal at {address}. Check the OPTIO_TEMPORAL_ settings. ({error})"
            ) from None

    async def ensure(self, attempt: Attempt, label: Label, *, wake: bool) -> None:
        """Start the attempt's workflow. If it is running, wake it or leave it be."""
        try:
            start = partial(
                self.client.start_workflow,
                WORKFLOW_OF[label.kind],
                attempt,
                id=attempt.workflow_id,
                task_queue=self.task_queue,
                static_summary=f"{label.agent_type} on {label.subject}, attempt {attempt.number}",
                search_attributes=await self._search_attributes(attempt, label),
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

    async def _search_attributes(self, attempt: Attempt, label: Label) -> TypedSearchAttributes | None:
        if self._searchable is None:
            self._searchable = await self._register_search_attributes()
        values = {_TASK: str(attempt.run_id), _SUBJECT: label.subject, _AGENT: label.agent_type}
        pairs = [SearchAttributePair(key, value) for key, value in values.items()]
        return TypedSearchAttributes(pairs) if self._searchable else None

    async def _register_search_attributes(self) -> bool:
        keywords = {
            key.name: IndexedValueType.INDEXED_VALUE_TYPE_KEYWORD for key in (_TASK, _SUBJECT, _AGENT)
        }
        request = AddSearchAttributesRequest(namespace=self.client.namespace, search_attributes=keywords)
        try:
            await self.client.operator_service.add_search_attributes(request, timeout=RPC_TIMEOUT)
        except RPCError as error:
            if error.status in (
                RPCStatusCode.UNAVAILABLE,
                RPCStatusCode.DEADLINE_EXCEEDED,
                RPCStatusCode.CANCELLED,
            ):
                raise
            # A server may keep this call for its operators. Tasks then run without the attributes.
            return error.status is RPCStatusCode.ALREADY_EXISTS
        return True
