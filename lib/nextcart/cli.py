"""The command line. Each command imports only what it needs, so that the quick ones stay quick."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from datetime import date
from typing import TYPE_CHECKING, NoReturn

from nextcart.console import progress
from nextcart.errors import InputError, SetupError

if TYPE_CHECKING:
    from nextcart.runs import Run

Command = Callable[[argparse.Namespace], None]


def main(arguments: Sequence[str] | None = None) -> NoReturn:
    parser = argparse.ArgumentParser(prog="nextcart", description="Recommend what each customer will buy next.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    def add(name: str, command: Command) -> argparse.ArgumentParser:
        subparser = commands.add_parser(name, help=command.__doc__, description=command.__doc__)
        subparser.set_defaults(command=command)
        return subparser

    run = add("run", _run)
    _add_input_options(run)
    _add_output_option(run)

    check = add("check", _check)
    _add_input_options(check)
    check.add_argument("--json", action="store_true", help="print the profile as JSON")

    init = add("init", _init)
    _add_input_options(init)
    init.add_argument("--to", default="nextcart.toml", metavar="FILE.toml", help="default: %(default)s")

    export = add("export", _export)
    export.add_argument("table", metavar="TABLE", help="such as recommendations or metrics")
    _add_output_option(export)
    export.add_argument("--to", required=True, metavar="FILE", help="a .parquet or .csv file")
    export.add_argument("--format", choices=["kaggle"], help="write baskets as a submission for the upcoming orders")

    show = add("show", _show)
    show.add_argument("user", metavar="USER", help="a user id")
    _add_output_option(show)

    options = parser.parse_args(arguments)
    _exit_after(options.command, options)


def stage_main(name: str, arguments: Sequence[str] | None = None) -> NoReturn:
    """The entry point of jobs/<name>.py."""
    is_first = name == "prepare"
    later = "" if is_first else " It reads the input, date and settings from the manifest that prepare wrote."
    parser = argparse.ArgumentParser(description=f"Run the {name} stage of a night.{later}")
    _add_input_options(parser, required=is_first)
    _add_output_option(parser)
    parser.add_argument("--run-id", required=True, help="the same for every stage of one night")
    parser.set_defaults(stage=name)
    _exit_after(_stage, parser.parse_args(arguments))


def _add_input_options(parser: argparse.ArgumentParser, required: bool = True) -> None:
    parser.add_argument(
        "--input", required=required, metavar="PATH", help="a folder, a file, catalog:DB, jdbc:URL or bigquery:DATASET"
    )
    parser.add_argument("--config", metavar="FILE.toml", help="settings")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="one setting; may be repeated")
    parser.add_argument(
        "--run-date", type=date.fromisoformat, metavar="YYYY-MM-DD", help="use orders before this day (default: today)"
    )
    parser.add_argument("--verbose", action="store_true", help="also show Spark's and TensorFlow's output")


def _add_output_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--output", required=True, metavar="PATH", help="the folder that holds the runs")


def _exit_after(command: Command, options: argparse.Namespace) -> NoReturn:
    try:
        command(options)
        sys.stdout.flush()
    except InputError as error:
        print(f"nextcart: {error}", file=sys.stderr)
        sys.exit(2)
    except SetupError as error:
        sys.exit(f"nextcart: {error}")
    except KeyboardInterrupt:
        sys.exit("nextcart: interrupted")
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        sys.exit(1)
    sys.exit(0)


def _begin(options: argparse.Namespace, output: str, run_id: str | None = None) -> "Run":
    from nextcart import pipeline, storage
    from nextcart.settings import load_settings

    settings = load_settings(options.config, options.set)
    return pipeline.begin(options.input, storage.absolute(output), settings, options.run_date, run_id)


def _open(options: argparse.Namespace, run_id: str | None = None) -> "Run":
    from nextcart import storage
    from nextcart.runs import Run

    output = storage.absolute(options.output)
    return Run.open(output, run_id) if run_id else Run.published(output)


def _run(options: argparse.Namespace) -> None:
    """Run the whole night and publish its tables."""
    from nextcart import pipeline
    from nextcart.commands.summary import describe_run

    with progress(quiet=not options.verbose):
        run = _begin(options, options.output)
        pipeline.run_night(run)
    print(describe_run(run))


def _stage(options: argparse.Namespace) -> None:
    from nextcart import pipeline
    from nextcart.commands.summary import describe_run

    is_first = options.stage == "prepare"
    with progress(quiet=False):  # a cluster's logs should hold everything
        run = _begin(options, options.output, options.run_id) if is_first else _open(options, options.run_id)
        pipeline.run_stage(run, options.stage)
    if options.stage == "publish":
        print(describe_run(run))


def _profiled(options: argparse.Namespace) -> "Run":
    from nextcart import pipeline

    with tempfile.TemporaryDirectory(prefix="nextcart-") as scratch, progress(not options.verbose, own_log=False):
        run = _begin(options, scratch)
        pipeline.run_stage(run, "prepare")
    return run


def _check(options: argparse.Namespace) -> None:
    """Validate and profile an input without training."""
    from nextcart.commands.summary import describe_input

    profile = _profiled(options).profile
    print(profile.model_dump_json(indent=2) if options.json else describe_input(profile))


def _init(options: argparse.Namespace) -> None:
    """Write a commented settings file for an input."""
    from nextcart import storage
    from nextcart.commands.init import config_text

    target = storage.absolute(options.to)
    if storage.exists(target):
        raise InputError(f"{options.to} exists; remove it, or name another file with --to")
    storage.write_bytes(target, config_text(_profiled(options)).encode())
    print(f"wrote {options.to}; use it with --config {options.to}")


def _export(options: argparse.Namespace) -> None:
    """Write a table of the published run as one file."""
    from nextcart.commands.export import export

    rows = export(_open(options), options.table, options.to, kaggle=options.format == "kaggle")
    print(f"wrote {rows:,} rows to {options.to}")


def _show(options: argparse.Namespace) -> None:
    """Print a user's recent orders and tonight's list."""
    from nextcart.commands.show import describe_user

    print(describe_user(_open(options), options.user))
