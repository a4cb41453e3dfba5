"""A cluster that is read once and then kept up to date, so that many questions can be put to it."""

import asyncio
import math
import time
from dataclasses import replace
from typing import Any

import structlog

from scheduler.commands.evictions.due import DUE_KINDS, DUE_QUERIES, DueList
from scheduler.commands.evictions.records import EVENT
from scheduler.commands.page.node_map import NodeMap
from scheduler.eviction.clocks import Moment
from scheduler.forecast.kinds import FORECAST_KINDS
from scheduler.kube.api import Api, KubeError
from scheduler.kube.clock import Clock
from scheduler.kube.discovery import server_version
from scheduler.kube.watch import WATCH_DEADLINE, Reflector
from scheduler.model.kinds import NODE, POD, Kind, Record
from scheduler.model.lease import Lease
from scheduler.snapshot.sources import Sources

_PROBE_SECONDS = 1.0
_PROBE_PATIENCE = 4.0
_RECOVERY_SECONDS = 30.0  # After an outage, the watches catch up and the controllers elect their leaders.


class StillCluster:
    """The records of some files, as they were read."""

    is_live = False

    def __init__(self, given: Sources) -> None:
        self.given = given
        self.revision = 1  # Grows with each change.
        self.node_map, self.due_list = NodeMap(), DueList(self.moment)
        for record in () if self.is_live else given.records:
            self.node_map.put(record)
            self.due_list.put(record)
        self.due_list.why_outdated = "" if self.is_live else "files do not show what has happened since"

    def is_synced(self) -> bool:
        return True

    def doubt(self) -> str:
        """Why the records may be out of date, or cannot be read at all."""
        return ""

    def warnings(self) -> list[str]:
        return self.given.warnings

    def moment(self) -> Moment:
        return self.given.moment

    def sources(self) -> Sources:
        """The records as they are now. Another thread may use them."""
        return self.given


class WatchedCluster(StillCluster):
    """A live cluster. `given` has its credentials, and any manifests that are to be applied to it."""

    is_live = True

    def __init__(self, given: Sources, api: Api, *, follows_version: bool) -> None:
        super().__init__(given)
        self._api, self._follows_version = api, follows_version
        self._unreachable, self._unreadable = "", set[Kind[Any]]()
        self._reached_at, self._lost_at = time.monotonic(), -math.inf
        silent = structlog.wrap_logger(structlog.ReturnLogger(), processors=[])
        self._reflectors = {
            kind: Reflector(api, Clock(), silent, kind, self, DUE_QUERIES.get(kind.name))
            for kind in dict.fromkeys((*FORECAST_KINDS, *DUE_KINDS))
        }

    async def run(self) -> None:
        await asyncio.gather(self._probe(), *(reflector.run() for reflector in self._reflectors.values()))

    def put(self, record: Record, *, watched: bool) -> None:
        self.revision += not isinstance(record, Lease)  # Renewed every few seconds.
        self.node_map.put(record)
        self.due_list.put(record, watched=watched)

    def remove(self, record: Record) -> None:
        self.revision += 1
        self.node_map.remove(record)
        self.due_list.remove(record)

    def set_readable(self, kind: Kind[Any], readable: bool) -> None:
        (self._unreadable.discard if readable else self._unreadable.add)(kind)
        self.due_list.set_readable(kind, readable)

    def is_synced(self) -> bool:
        return all(
            it.listed_at > -math.inf or (kind not in (NODE, POD) and (it.forbidden or kind in self._unreadable))
            for kind, it in self._reflectors.items()
        )

    def doubt(self) -> str:
        for reflector in (self._reflectors[NODE], self._reflectors[POD]):
            if reflector.forbidden:
                return reflector.forbidden
            if time.monotonic() - reflector.heard_at > WATCH_DEADLINE:
                return self._unreachable or f"the API server sends no news of {reflector.kind.resource}"
        return self._unreachable

    def warnings(self) -> list[str]:
        return list(dict.fromkeys([*self.given.warnings, *self._gaps().values()]))

    def moment(self) -> Moment:
        return Moment(time.monotonic(), self._api.server_offset())

    def sources(self) -> Sources:
        listed = [record for kind in FORECAST_KINDS for record in self._reflectors[kind].records.values()]
        missing = [kind for kind, it in self._reflectors.items() if kind in self._unreadable or not it.synced.is_set()]
        # Out of touch, time stands still. Or every scheduler's Lease would seem to expire.
        moment = Moment(self._reached_at, self._api.server_offset()) if self._unreachable else self.moment()
        return replace(self.given, moment=moment, listed=listed, missing=missing, gaps=self._gaps())

    def _gaps(self) -> dict[str, str]:
        refused = (kind for kind, reflector in self._reflectors.items() if reflector.forbidden)
        return {kind.name: f"you may not list and watch {kind.resource}, so answers may miss them" for kind in refused}

    async def _probe(self) -> None:
        """A watch can be silent for 20 s and be well, so only a request shows quickly that the server is gone."""
        while True:
            try:
                version = await asyncio.wait_for(server_version(self._api), _PROBE_PATIENCE)
            except (KubeError, TimeoutError) as fault:
                self._unreachable = str(fault) or "the API server does not answer"
            else:
                self._unreachable, self._reached_at = "", time.monotonic()
                if self._follows_version:
                    self.given.kube_version = version
            self._tell_due_list()
            await asyncio.sleep(_PROBE_SECONDS)

    def _tell_due_list(self) -> None:
        if self.doubt():
            self._lost_at, why = time.monotonic(), "the page has lost touch with the cluster"
        else:
            why = "the API server has only just come back" * (time.monotonic() - self._lost_at < _RECOVERY_SECONDS)
        self.due_list.why_outdated = why
        if self._reflectors[EVENT].forbidden:
            self.due_list.set_readable(EVENT, False)
