"""Check that the tables are whole. The pipeline then moves the pointer."""

from typing import Any

from nextcart import storage
from nextcart.runs import Run


def main(run: Run) -> dict[str, Any]:
    served, users = run.manifest.stages["recommend"].facts["users"], run.profile.users
    if served != users:
        raise RuntimeError(f"{served:,} of {users:,} users have a list")
    storage.remove(run.work())
    tables = {url.rpartition("/")[2]: storage.children(url) for url in storage.children(run.table())}
    return {"rows": {name: sum(map(storage.row_count, parts)) for name, parts in tables.items()}}
