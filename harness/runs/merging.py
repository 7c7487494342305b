"""Merges the shards of a run into one ordinary run."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from harness.core.errors import UsageError
from harness.runs import store
from harness.runs.store import Run, RunWriter

_MAX_NAMED = 8
# If shards executed a backend on different kinds of device, the run records the first of these.
_WEAKEST_FIRST = ("emulated", "software", "hardware", None)


def merge(directories: Sequence[Path], out: Path) -> Run:
    store.require_empty_directory(out)
    shards = [_open_shard(directory) for directory in directories]
    _check_same_run(shards)
    shards.sort(key=lambda run: run.record["shard"]["index"])
    placed = {
        position: (run, result)
        for run in shards
        for position, result in zip(run.record["shard"]["positions"], run.results, strict=True)
    }
    count = sum(len(run.results) for run in shards)
    if placed.keys() != set(range(count)) or shards[0].record.get("cells") != count:
        raise UsageError(
            f"`cells` and `shard.positions` do not add up in {shards[0].directory / store.RECORD} "
            "and the other shards' records. Run the shards again."
        )
    ordered, record = [placed[position] for position in range(count)], _record(shards)
    if len({store.result_key(result) for _, result in ordered}) < len(ordered):
        raise UsageError(f"a shard's {store.RESULTS} repeats another's. Run that shard again.")
    with RunWriter(out, record) as writer:
        for run, result in ordered:
            machine = result.machine or run.record["machine"]["name"]
            writer.add(replace(result, machine=machine, files=None), store.files_of(run, result))
        return writer.finish(writer.results)


def _open_shard(directory: Path) -> Run:
    run = store.open_run(directory)
    if not run.shard:
        raise UsageError(f"{directory} is not a shard. Name only runs that had --shard I/N.")
    if not run.has_all_results:
        raise UsageError(
            f"the shard in {directory} is incomplete. Finish it with "
            f"`{run.record.get('command')} --resume`."
        )
    return run


def _check_same_run(shards: list[Run]) -> None:
    first, seen = shards[0], dict[int, Run]()
    expected = _shared_facts(first)
    for run in shards:
        facts, index = _shared_facts(run), run.record["shard"]["index"]
        if differing := [name for name in expected if facts.get(name) != expected[name]]:
            raise UsageError(
                f"{run.directory} and {first.directory} are shards of different runs: they differ "
                f"in their {differing[0]}. Run all shards with one command, but for --shard."
            )
        if (other := seen.setdefault(index, run)) is not run:
            raise UsageError(
                f"{other.directory} and {run.directory} are both shard {run.shard}. Name one."
            )
    count = first.record["shard"]["count"]
    if missing := [f"{index}/{count}" for index in range(1, count + 1) if index not in seen]:
        names = ", ".join(missing[:_MAX_NAMED]) + ", ..." * (len(missing) > _MAX_NAMED)
        which = f"shard {names} is" if len(missing) == 1 else f"shards {names} are"
        raise UsageError(f"{which} missing. Name the directories of all {count}.")


def _shared_facts(run: Run) -> dict[str, Any]:
    shard = run.record["shard"]
    return {
        "number of shards": shard["count"],
        **shard["whole"],
        "--require": run.record.get("require"),
        "backends": sorted(run.record["backends"]),
    }


def _record(shards: list[Run]) -> dict[str, Any]:
    records = [run.record for run in shards]
    backends = {
        name: min(
            (record["backends"][name] for record in records),
            key=lambda backend: _WEAKEST_FIRST.index(backend["executed_on"]),
        )
        for name in records[0]["backends"]
    }
    own = ("command", "started", "finished", "machine", "backends", "workers")
    return {
        **{k: v for k, v in records[0].items() if k not in ("shard", "request", "workers")},
        "started": min(record["started"] for record in records),
        "finished": None,
        "backends": backends,
        "shards": [{key: record[key] for key in own if key in record} for record in records],
    }
