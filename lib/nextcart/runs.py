"""A run's folder, its manifest, and the pointer that publishes it."""

import json
import re
import secrets
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Any, Self

from pydantic import BaseModel

from nextcart import storage
from nextcart.errors import InputError
from nextcart.settings import Settings

FORMAT_VERSION = 1


class InputFile(BaseModel):
    url: str
    size: int
    version: str


class Inputs(BaseModel):
    """The input as it stood when the run began."""

    location: str
    layout: str
    tables: dict[str, list[InputFile]]


class Profile(BaseModel):
    """What `prepare` found in the input."""

    users: int
    orders: int
    lines: int
    products: int
    rejected: int
    rejected_by_reason: dict[str, int]
    rows_read: dict[str, int]
    rows_kept: dict[str, int]
    rows_after_run_date: int
    repeat_rate: float
    upcoming_orders: int
    clock: str
    first_date: date | None
    last_date: date | None
    user_attributes: list[str]
    mapping: dict[str, dict[str, str]]
    layout: str


class StageRecord(BaseModel):
    seconds: float
    facts: dict[str, Any]


class Manifest(BaseModel):
    format_version: int = FORMAT_VERSION
    nextcart_version: str
    run_id: str
    run_date: date
    settings: Settings
    inputs: Inputs
    input_fingerprint: str
    profile: Profile | None = None
    training_device: str | None = None
    stages: dict[str, StageRecord] = {}


def new_run_id(run_date: date) -> str:
    return f"{run_date}-{datetime.now(UTC):%H%M%S}-{secrets.token_hex(3)}"


@dataclass(frozen=True)
class Run:
    """Where each of a run's files lives."""

    output: str
    manifest: Manifest

    @classmethod
    def open(cls, output: str, run_id: str) -> Self:
        url = f"{run_folder(output, run_id)}/manifest.json"
        if not storage.exists(url):
            raise InputError(f"there is no run {run_id} in {output}; a run begins with the prepare stage")
        stored = json.loads(storage.read_bytes(url))
        if stored["format_version"] > FORMAT_VERSION:
            raise InputError(f"run {run_id} was written by nextcart {stored['nextcart_version']}; upgrade to read it")
        return cls(output, Manifest.model_validate(stored))

    @classmethod
    def published(cls, output: str) -> Self:
        if not storage.exists(f"{output}/published.json"):
            raise InputError(f"nothing is published in {output}; `nextcart run` publishes")
        return cls.open(output, json.loads(storage.read_bytes(f"{output}/published.json"))["run_id"])

    def save(self) -> None:
        storage.write_bytes(f"{self.folder}/manifest.json", self.manifest.model_dump_json(indent=2).encode())

    def publish(self) -> None:
        pointer = {"run_id": self.manifest.run_id, "run_date": str(self.manifest.run_date)}
        storage.write_bytes(f"{self.output}/published.json", json.dumps(pointer).encode())

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @property
    def profile(self) -> Profile:
        assert self.manifest.profile, "prepare runs first"
        return self.manifest.profile

    @property
    def folder(self) -> str:
        return run_folder(self.output, self.manifest.run_id)

    @property
    def histories(self) -> str:
        return f"{self.folder}/data/histories"

    @property
    def catalog(self) -> str:
        return f"{self.folder}/data/catalog.parquet"

    def table(self, name: str = "") -> str:
        return f"{self.folder}/tables/{name}".rstrip("/")

    def model(self, name: str) -> str:
        return f"{self.folder}/models/{name}"

    def training_log(self, name: str) -> str:
        return f"{self.folder}/tensorboard/{name}"

    def work(self, name: str = "") -> str:
        """Files that only later stages need. Publishing removes them."""
        return f"{self.folder}/work/{name}".rstrip("/")


def run_folder(output: str, run_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", run_id, re.ASCII):
        raise InputError(f"--run-id {run_id!r}: use letters, digits and . _ + - and begin with a letter or digit")
    return f"{output}/runs/{run_id}"
