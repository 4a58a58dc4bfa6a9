"""What has happened to runs since they finished. It stands beside the pointer, as a finished run never changes."""

from datetime import date
from typing import Literal, Self

from pydantic import BaseModel, PrivateAttr

from nextcart import storage
from nextcart.errors import InputError
from nextcart.manifest import FORMAT_VERSION
from nextcart.runs import Run, published_id
from nextcart.settings import WarehouseSettings

Status = Literal["unfinished", "refused", "pending", "published", "replaced", "rolled back", "backfill"]


class SinkState(BaseModel):
    partitions: dict[date, str | None] = {}
    """The run that each run date's partition holds. None while a load is under way, or after one has failed."""
    current: str | None = None
    """The run that the views show."""
    error: str | None = None


class Ledger(BaseModel):
    """Change it only while holding the lock `publish`."""

    format_version: int = FORMAT_VERSION
    published: list[str] = []
    """The runs that have been published and not rolled back, oldest first."""
    rolled_back: list[str] = []
    backfills: list[str] = []
    warehouse: WarehouseSettings = WarehouseSettings()
    """The settings under which the published run was loaded. A rollback keeps to them."""
    sinks: dict[str, SinkState] = {}
    _output: str = PrivateAttr("")

    @classmethod
    def read(cls, output: str) -> Self:
        url = f"{output}/ledger.json"
        ledger = cls.model_validate_json(storage.read_bytes(url)) if storage.exists(url) else cls()
        if ledger.format_version > FORMAT_VERSION:
            raise InputError(f"{url} is from a later nextcart; upgrade to read it")
        ledger._output = output
        if run_id := published_id(output):  # the pointer moves first, and a kill may have come right after
            ledger.note_published(run_id)
        return ledger

    def save(self) -> None:
        storage.write_durably(f"{self._output}/ledger.json", self.model_dump_json(indent=2))

    def note_published(self, run_id: str) -> None:
        self.forget({run_id})
        self.published.append(run_id)

    def forget(self, run_ids: set[str]) -> None:
        for runs in (self.published, self.rolled_back, self.backfills):
            runs[:] = [run_id for run_id in runs if run_id not in run_ids]

    def status(self, run: Run) -> Status:
        if not run.is_finished:
            return "unfinished"
        if run.id in self.published:
            return "published" if run.id == self.published[-1] else "replaced"
        if run.id in self.rolled_back:
            return "rolled back"
        if run.id in self.backfills:
            return "backfill"
        return "refused" if run.verdict.objections else "pending"

    def served(self, until: date) -> list[Run]:
        """The kept runs up to a run date that readers have had, and that were not rolled back. Oldest first."""
        runs = [run for run in Run.all(self._output) if run.id in self.published and run.manifest.run_date <= until]
        return sorted(runs, key=lambda run: self.published.index(run.id))
