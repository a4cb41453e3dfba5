"""Keeps this replica, and its certificate, in the ValidatingWebhookConfiguration."""

import asyncio
import contextlib
import secrets
from urllib.parse import quote, urlsplit

import msgspec

from scheduler.kube.api import MERGE_PATCH, Api, KubeError, Refused, Unreachable
from scheduler.kube.clock import wait_for
from scheduler.service.service import Service
from scheduler.service.settings import WEBHOOK_CONFIGURATIONS, WebhookSettings
from scheduler.service.webhook.certificate import Certificates, expiry
from scheduler.service.webhook.configuration import Configuration, Webhook, combined, leaders_webhooks, own_webhook

LOOK_SECONDS = 2.0
LEAVE_SECONDS = 3.0
MOST_REPLICAS = 16  # One that dies with its node stays listed until its certificate expires.
_CONNECT_SECONDS = 0.3


class Registration:
    """Each replica writes its own entry, and the leader those for Bindings and allocations too.

    Behind a Service, the chart owns the object and podberth only fills it in, so that an uninstall leaves nothing.
    """

    def __init__(self, service: Service, api: Api, wanted: WebhookSettings) -> None:
        context = service.context
        hosts = [wanted.host, *([f"{wanted.service}.{context.settings.namespace}.svc"] if wanted.service else [])]
        self.certificates = Certificates(hosts, wanted.certificate_seconds, context.clock.wall())
        self.secret = secrets.token_hex(16)  # Until the configuration shows the one that the replicas share.
        self.replicas: dict[str, Webhook] = {}  # By their ids.
        self._service = service
        self._context = context
        self._api = api
        self._wanted = wanted
        self._name = context.settings.webhook_configuration
        self._path = f"{WEBHOOK_CONFIGURATIONS}/{quote(self._name, '')}"
        self._last_fault = ""
        service.why_unregistered = "the webhook is not registered yet"

    async def run(self) -> None:
        while True:
            try:
                await self._register()
                self._service.why_unregistered = self._last_fault = ""
            except KubeError as fault:
                if isinstance(fault, Refused) and fault.status == 409:  # Another replica was quicker.
                    await asyncio.sleep(0.05)
                    continue
                self._complain(fault)
            await wait_for(self._service.began_to_lead, LOOK_SECONDS)

    async def leave(self) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(LEAVE_SECONDS):
                while not await self._try_to_leave():
                    await asyncio.sleep(0.05)

    async def _register(self) -> None:
        context, certificates = self._context, self.certificates
        certificates.renew_if_due(context.clock.wall())
        stored = await self._read()
        listed = stored.webhooks if stored else []
        self.secret = next((it.route.secret for it in listed if it.is_of_one_replica), "") or self.secret
        own = self._own()
        others = await self._other_replicas(listed, drop_dead=context.leads())
        if context.leads():
            shared = leaders_webhooks(context.settings, own, self._wanted.service)
        else:
            shared = [it for it in listed if not it.is_of_one_replica]
            shared = [it for it in shared if it.client_config.url != own.client_config.url]
        self.replicas = {it.route.replica: it for it in others}
        if (webhooks := combined(shared, [own, *others])) != listed:
            await self._write(stored, webhooks)
            self._service.probe.wake.set()
        if certificates.note_trusted(context.clock.wall()):
            context.log.info("webhook certificate renewed")

    async def _try_to_leave(self) -> bool:
        try:
            if stored := await self._read():
                shared = [it for it in stored.webhooks if not it.is_of_one_replica]
                await self._write(stored, combined(shared, await self._other_replicas(stored.webhooks, drop_dead=True)))
        except KubeError as fault:
            if fault.is_retriable or (isinstance(fault, Refused) and fault.status == 409):
                return False
            self._complain(fault)
        return True

    def _own(self) -> Webhook:
        return own_webhook(self._context.settings, self._wanted.url, self.secret, self.certificates.bundle)

    async def _other_replicas(self, listed: list[Webhook], *, drop_dead: bool) -> list[Webhook]:
        own_name, now = self._own().name, self._context.clock.wall()
        others = [it for it in listed if it.is_of_one_replica and it.name != own_name]
        others.sort(key=lambda it: -expiry(it.client_config.ca_bundle))
        if drop_dead:
            others = [it for it in others if expiry(it.client_config.ca_bundle) > now][: MOST_REPLICAS - 1]
            dead = await asyncio.gather(*(_refuses_connections(it.client_config.url) for it in others))
            others = [it for it, is_dead in zip(others, dead, strict=True) if not is_dead]
        return others

    async def _read(self) -> Configuration | None:
        try:
            return msgspec.json.decode(await self._api.request("GET", self._path), type=Configuration)
        except msgspec.DecodeError as fault:
            raise Unreachable(f"the reply is not a webhook configuration: {fault}") from fault
        except Refused as fault:
            if fault.status != 404 or self._wanted.service:
                raise
            return None

    async def _write(self, stored: Configuration | None, webhooks: list[Webhook]) -> None:
        if stored is None:
            metadata = {"name": self._name, "labels": {"app.kubernetes.io/name": "podberth"}}
            await self._api.request("POST", WEBHOOK_CONFIGURATIONS, {"metadata": metadata, "webhooks": webhooks})
            return
        version = {"resourceVersion": stored.metadata.resource_version}
        if webhooks or self._wanted.service:
            patch = {"metadata": version, "webhooks": webhooks}
            await self._api.request("PATCH", self._path, patch, content_type=MERGE_PATCH)
        else:
            await self._api.request("DELETE", self._path, {"preconditions": version})

    def _complain(self, fault: KubeError) -> None:
        """With no configuration, nothing calls a replica too early: it may be ready, and gives way."""
        if not fault.is_retriable:
            is_absent = isinstance(fault, Refused) and fault.status == 404
            self._service.why_unregistered = "" if is_absent else f"cannot register the webhook: {fault}"
        if str(fault) != self._last_fault:
            self._last_fault = str(fault)
            self._context.log.warning("webhook not registered", error=str(fault))


async def _refuses_connections(url: str) -> bool:
    """Silence proves nothing: a network policy may part the replicas."""
    address = urlsplit(url)
    try:
        async with asyncio.timeout(_CONNECT_SECONDS):
            (await asyncio.open_connection(address.hostname, address.port))[1].close()
    except (OSError, ValueError) as fault:  # The second, for an address that was edited by hand.
        return isinstance(fault, ConnectionRefusedError)
    return False
