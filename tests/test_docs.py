import runpy
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_the_reference_pages_are_current():
    for name, text in runpy.run_path(str(ROOT / "scripts/write_reference.py"))["pages"]().items():
        assert (ROOT / "docs" / name).read_text() == text, "run scripts/write_reference.py"
