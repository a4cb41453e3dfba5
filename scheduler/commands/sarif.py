"""The parts of SARIF 2.1.0 that a review needs."""

from msgspec import field

from scheduler.commands.documents import Document


class Text(Document):
    text: str


class Artifact(Document):
    uri: str


class Region(Document):
    start_line: int


class Place(Document, omit_defaults=True):
    artifact_location: Artifact
    region: Region | None = None


class ResultLocation(Document):
    physical_location: Place


class Result(Document):
    rule_id: str
    level: str
    message: Text
    locations: list[ResultLocation]


class Rule(Document):
    id: str


class Driver(Document):
    name: str
    rules: list[Rule]


class Tool(Document):
    driver: Driver


class Automation(Document):
    id: str
    description: Text


class Run(Document):
    tool: Tool
    automation_details: Automation
    results: list[Result]


class Log(Document):
    runs: list[Run]
    version: str = "2.1.0"
    schema: str = field(default="https://json.schemastore.org/sarif-2.1.0.json", name="$schema")
