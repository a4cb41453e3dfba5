"""Plays many scenarios side by side on one control plane: they mostly wait."""

import asyncio
import contextlib
import json
import ssl
import traceback
from collections import defaultdict
from typing import NamedTuple

import aiohttp

from scheduler.sandbox.control_plane import ControlPlane
from tests.e2e.adversary.checker import Checker, read_commands
from tests.e2e.adversary.history import History
from tests.e2e.adversary.play import USERS, Play
from tests.e2e.adversary.world import Server, World

_CORE = {"group": "", "resources": ["nodes", "nodes/status", "pods", "pods/*"]}
_WRITES = ["create", "update", "patch", "delete"]
_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "omitManagedFields": True,
    "rules": [
        {"level": "Metadata", "userGroups": [USERS], "verbs": ["get", "list"], "resources": [_CORE]},
        {"level": "Request", "userGroups": [USERS], "verbs": ["create"], "resources": [{"group": "events.k8s.io"}]},
        {
            "level": "RequestResponse",
            "verbs": _WRITES,
            "resources": [
                _CORE,
                {"group": "apps", "resources": ["deployments", "statefulsets"]},
                {"group": "policy", "resources": ["poddisruptionbudgets"]},
            ],
        },
    ],
}


class Verdict(NamedTuple):
    complaints: list
    story: str  # For a test that fails.
    tally: list  # What came up.


def play_all(folder, games, lanes, on_verdict=lambda name, verdict: None):
    """`games` has each scenario and the bug to plant, if any, by name. Returns the verdicts by name."""
    (folder / "policy.json").write_text(json.dumps(_POLICY))
    flags = [f"--audit-policy-file={folder}/policy.json", f"--audit-log-path={folder}/audit.log"]
    options = {
        "api_server_flags": [*flags, "--audit-log-maxsize=100000"],
        "controller_manager_flags": ["--controllers=-garbage-collector-controller,-ttl-controller"],
    }
    with (
        ControlPlane(kubelet=False, stock_scheduler=True, **options) as plane,
        (folder / "audit.log").open("rb") as log,
    ):
        return asyncio.run(_Stage(plane, folder, log, on_verdict).run(games, lanes))


class _Stage:
    def __init__(self, plane, folder, log, on_verdict):
        self._plane, self._folder, self._log, self._on_verdict = plane, folder, log, on_verdict
        self._entries, self._unfinished = defaultdict(list), b""
        self._verdicts = {}
        self._control_plane = asyncio.Lock()  # A control plane node that is down holds up those of any world.

    async def run(self, games, lanes):
        plane = self._plane
        async with aiohttp.ClientSession(
            plane.url,
            connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cadata=plane.authority.certificate.decode())),
            headers={"Authorization": f"Bearer {plane.admin_token}"},
            timeout=aiohttp.ClientTimeout(),
        ) as session:
            self._server, queue = Server(session), enumerate(games.items())
            async with asyncio.TaskGroup() as tasks:
                watches = [tasks.create_task(self._server.follow(it)) for it in ("nodes", "pods")]
                await asyncio.gather(*(self._lane(f"lane-{number}", queue) for number in range(lanes)))
                for watch in watches:
                    watch.cancel()
        return self._verdicts

    async def _lane(self, namespace, queue):
        await self._server.call("POST", "/api/v1/namespaces", {"metadata": {"name": namespace}})
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        await self._server.call("POST", accounts, {"metadata": {"name": "default"}})
        for number, (name, (scenario, bug)) in queue:
            async with self._control_plane if scenario.control_plane else contextlib.nullcontext():
                world = World(self._server, namespace, f"w{number}", scenario)
                self._verdicts[name] = await self._judge(world, bug)
                await world.remove()
            self._on_verdict(name, self._verdicts[name])

    async def _judge(self, world, bug):
        folder, complaints = self._folder / world.name, []
        folder.mkdir()
        (folder / "commands").touch()
        self._take_entries(world)
        play = Play(self._plane, world, folder, bug)
        running = asyncio.create_task(world.keep_running())
        try:
            await play.run()
        except Exception:
            complaints.append(traceback.format_exc())
        running.cancel()
        await asyncio.sleep(0.3)
        history = History(self._take_entries(world), world.name)
        commands = read_commands((folder / "commands").read_text())
        complaints += Checker(world.scenario, world.name, history, play.runs, commands).complaints()
        runs = [f"--- {it.began:.2f} to {it.ended:.2f}, status {it.status}\n{it.output}" for it in play.runs]
        story = "\n".join([f"{world.name}: {world.scenario}", f"Played: {play.adversary.played}", *runs, *complaints])
        tally = [*play.adversary.played, *["evictions"] * len(history.removals), *["commands"] * len(commands)]
        return Verdict(complaints, story, tally + [f"exit status {it.status}" for it in play.runs])

    def _take_entries(self, world):
        """Those of the world's namespace, nodes and user, since the last call."""
        *lines, self._unfinished = (self._unfinished + self._log.read()).split(b"\n")
        for entry in map(json.loads, lines):
            target, user = entry["objectRef"], entry["user"]
            owner = target.get("namespace") or target.get("name", "").partition("-")[0]
            self._entries[user["username"] if USERS in user["groups"] else owner].append(entry)
        return self._entries.pop(world.namespace, []) + self._entries.pop(world.name, [])
