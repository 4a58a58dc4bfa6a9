"""A run's folder, and the pointer that publishes it."""

import json
import re
import secrets
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import Self

from nextcart import storage
from nextcart.errors import InputError
from nextcart.manifest import FORMAT_VERSION, Manifest, Profile, Verdict
from nextcart.settings import Settings

KEPT = ("tables/", "models/", "tensorboard/", "data/", "report.html")
"""What a finished run consists of, beside its manifest."""


def new_run_id(run_date: date) -> str:
    return f"{run_date}-{datetime.now(UTC):%H%M%S}-{secrets.token_hex(3)}"


@dataclass
class Run:
    """Where each of a run's files lives."""

    output: str
    manifest: Manifest

    @classmethod
    def open(cls, output: str, run_id: str) -> Self:
        url = f"{run_folder(output, run_id)}/manifest.json"
        if not storage.exists(url):
            raise InputError(f"there is no run {run_id} in {output}; `nextcart runs` lists them")
        try:
            stored = json.loads(storage.read_bytes(url))
            if stored["format_version"] > FORMAT_VERSION:
                raise InputError(f"run {run_id} is from nextcart {stored['nextcart_version']}; upgrade to read it")
            manifest = Manifest.model_validate(stored)
        except (ValueError, KeyError, TypeError):
            raise InputError(f"{url} is damaged, or is not nextcart's") from None
        if manifest.run_id != run_id:
            raise InputError(f"{url} is a copy of the manifest of run {manifest.run_id}")
        return cls(output, manifest)

    @classmethod
    def published(cls, output: str) -> Self:
        if not (run_id := published_id(output)):
            raise InputError(f"nothing is published in {output}; `nextcart run` publishes")
        return cls.open(output, run_id)

    @classmethod
    def finished(cls, output: str, run_id: str | None) -> Self:
        """The named run, or else the published one."""
        run = cls.open(output, run_id) if run_id else cls.published(output)
        if not run.is_finished:
            raise InputError(f"run {run.id} is unfinished; running its night again resumes it")
        return run

    @classmethod
    def all(cls, output: str) -> list[Self]:
        """In the order in which they began. Whatever else lies among the runs is passed over."""
        runs = []
        for folder in storage.children(f"{output}/runs"):
            with suppress(InputError, FileNotFoundError):
                runs.append(cls.open(output, storage.name_of(folder)))
        return sorted(runs, key=lambda run: run.manifest.started_at)

    def save(self) -> None:
        self.manifest.updated_at = datetime.now(UTC)
        storage.write_durably(f"{self.folder}/manifest.json", self.manifest.model_dump_json(indent=2))

    def seal(self) -> None:
        """Finish the run. From here on its files never change."""
        found = storage.sizes(self.folder).items()
        self.manifest.files = {name: size for name, size in found if name.startswith(KEPT)}
        for name in self.manifest.files:
            storage.flush(f"{self.folder}/{name}")
        self.save()

    def rows_on_disk(self) -> dict[str, int]:
        tables = {storage.name_of(url): storage.children(url) for url in storage.children(self.table())}
        return {name: sum(map(storage.row_count, parts)) for name, parts in tables.items()}

    def publish(self) -> None:
        pointer = {"run_id": self.id, "run_date": str(self.manifest.run_date)}
        storage.write_durably(f"{self.output}/published.json", json.dumps(pointer))

    @property
    def id(self) -> str:
        return self.manifest.run_id

    @property
    def is_finished(self) -> bool:
        return bool(self.manifest.files)

    @property
    def verdict(self) -> Verdict:
        assert self.manifest.verdict, "the gate runs first"
        return self.manifest.verdict

    @property
    def row_counts(self) -> dict[str, int]:
        """Of each table of a finished run."""
        return dict(self.manifest.stages["publish"].facts["rows"])

    def finished_table(self, name: str) -> str:
        if name not in self.row_counts:
            raise InputError(f"there is no table {name}; run {self.id} has {', '.join(self.row_counts)}")
        return self.table(name)

    def outside(self, target: str) -> str:
        """Where to put a copy of something of this run's, which must not land among the runs."""
        url = storage.absolute(target)
        if url.startswith(f"{self.output}/runs/") or storage.is_folder(url):
            raise InputError(f"--to {target}: name a file outside {self.output}/runs")
        return url

    @property
    def locations(self) -> list[str]:
        """Everything that Spark must be able to reach."""
        return [self.manifest.inputs.location, self.output, *self.settings.warehouse.sinks]

    @property
    def settings(self) -> Settings:
        return self.manifest.settings

    @property
    def profile(self) -> Profile:
        assert self.manifest.profile, "prepare runs first"
        return self.manifest.profile

    @property
    def folder(self) -> str:
        return run_folder(self.output, self.id)

    @property
    def histories(self) -> str:
        return f"{self.folder}/data/histories"

    @property
    def catalog(self) -> str:
        return f"{self.folder}/data/catalog.parquet"

    @property
    def newcomers(self) -> str:
        """The users who are listed and have no orders."""
        return f"{self.folder}/data/newcomers"

    @property
    def ratings(self) -> str:
        return f"{self.folder}/data/ratings"

    @property
    def watched(self) -> str:
        """A sample of the lists, which later nights score against the orders that followed."""
        return f"{self.folder}/data/watched.parquet"

    @property
    def report(self) -> str:
        return f"{self.folder}/report.html"

    def lists_of(self, users_url: str) -> str:
        """The name of the files, in each table of lists, that serve this part of the histories or the newcomers."""
        return "newcomers-" * users_url.startswith(self.newcomers) + storage.name_of(users_url)

    def rule(self, name: str) -> str:
        return f"{self.folder}/data/rules/{name}.parquet"

    def table(self, name: str = "") -> str:
        return f"{self.folder}/tables/{name}".rstrip("/")

    def model(self, name: str) -> str:
        return f"{self.folder}/models/{name}"

    def training_log(self, name: str) -> str:
        return f"{self.folder}/tensorboard/{name}"

    def work(self, name: str = "") -> str:
        """Files that only later stages need. Publishing removes them."""
        return f"{self.folder}/work/{name}".rstrip("/")


def published_id(output: str) -> str | None:
    url = f"{output}/published.json"
    return str(json.loads(storage.read_bytes(url))["run_id"]) if storage.exists(url) else None


def run_folder(output: str, run_id: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9][\w.+-]*", run_id, re.ASCII):
        raise InputError(f"run id {run_id!r}: use letters, digits and . _ + - and begin with a letter or digit")
    return f"{output}/runs/{run_id}"
