"""Reads small objects and lists as plain JSON, for the kinds that podberth keeps no record of."""

import asyncio
import time
from datetime import datetime
from typing import Any
from urllib.parse import urlencode

import msgspec

from scheduler.kube.api import Api, Unreachable
from scheduler.kube.credentials import Credentials
from scheduler.kube.listing import LIST_TIMEOUT
from scheduler.kube.patient import PatientClient

Object = dict[str, Any]


async def get_object(api: Api, path: str) -> Object:
    return decode_object(await api.request("GET", path))


async def list_objects(api: Api, path: str, **query: str) -> list[Object]:
    return (
        decode_object(await api.request("GET", f"{path}?{urlencode(query)}", timeout=LIST_TIMEOUT)).get("items") or []
    )


def list_names(credentials: Credentials, path: str) -> list[str]:
    async def listed() -> list[Object]:
        async with PatientClient(credentials) as client:
            client.accept = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1"
            return await list_objects(client, path)

    return [item["metadata"]["name"] for item in asyncio.run(listed())]


def decode_object(body: bytes) -> Object:
    try:
        return msgspec.json.decode(body, type=Object)
    except msgspec.DecodeError as fault:
        raise Unreachable(f"the reply is not from a Kubernetes API server: {fault}") from fault


def age_seconds(api: Api, api_time: str) -> float:
    """By the server's clock, since this machine's may be off."""
    return max(time.monotonic() - api.server_offset() - datetime.fromisoformat(api_time).timestamp(), 0)
