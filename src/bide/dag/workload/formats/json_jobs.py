"""Reads bide's own JSON format, which docs/dag.md describes.

Each stage gives its mean task duration in milliseconds. It may also give a profile, as Decima's
TPC-H data does: the durations of fresh, first-wave and later tasks at several executor counts.
A missing fresh time is the first wave's plus 1 s, a missing first wave is the fresh time, and a
missing rest wave is the first wave. With neither of the first two, the first wave is the rest wave,
or else the mean.
"""

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any, NoReturn

from bide.common.errors import InputError, UnknownFormatError, quote
from bide.dag.workload.stage_table import Reader
from bide.io.json_stream import JsonStream
from bide.io.sources import Source

FORMAT = "json"
_WAVE_KEYS = ("fresh_ms", "first_wave_ms", "rest_wave_ms")
_FRESH_EXTRA_SECONDS = 1.0  # how much longer fresh tasks take than first-wave ones, by default


class JsonReader(Reader):
    def recognises(self, source: Source, start: str) -> bool:
        return bool(re.match(r'\s*(?:\{|\[\s*[\[{\]"])', start))

    def read(self, source: Source, pieces: Iterable[str]) -> None:
        rows: list[dict[str, Any]] = []
        for number, (line, job) in enumerate(_jobs(JsonStream(source.name, pieces))):
            rows += _Job(source.name, line, number, job).rows()
        self.table.add(FORMAT, rows)


def _jobs(stream: JsonStream) -> Iterator[tuple[int, Any]]:
    """Yield each job with its line, from any sequence of {"jobs": [...]}, lists or single jobs."""
    while first := stream.peek():
        if first == "[":
            yield from _items(stream)
            continue
        line, others, listed = stream.line, {}, False
        for key in stream.members():
            if key == "jobs" and stream.peek() == "[":
                listed = True
                yield from _items(stream)
            else:
                others[key] = stream.value()
        if others.get("time_unit", "ms") != "ms":
            raise InputError(
                f"{stream.name}: time_unit is {quote(others['time_unit'])}. "
                'Give the times in milliseconds, as "ms".'
            )
        if not listed:
            yield line, others


def _items(stream: JsonStream) -> Iterator[tuple[int, Any]]:
    for _ in stream.items():
        yield stream.line, stream.value()


class _Job:
    """Checks the types in one job's JSON object, and converts it to rows of the stage table."""

    def __init__(self, file: str, line: int, number: int, job: Any) -> None:
        if not isinstance(job, dict) or "stages" not in job:
            raise (InputError if number else UnknownFormatError)(
                f'{file}, line {line}: {quote(job)} is not a DAG job, which has "stages", each '
                'with "id", "parents", "num_tasks" and "mean_ms".'
            )
        name = str(next(n for n in (job.get("name"), job.get("id"), number) if n not in (None, "")))
        self._job, self._where = job, f"{file}, line {line}: job {quote(name)}"
        self._common = {"file": file, "line": line, "job": number, "job_name": _text(name)}

    def rows(self) -> list[dict[str, Any]]:
        stages = self._job["stages"]
        if not (isinstance(stages, list) and stages and all(isinstance(s, dict) for s in stages)):
            self._refuse("", f"stages is {quote(stages)}. Give a list of one or more objects")
        if stages[1:] and not any("parents" in each for each in stages):
            self._refuse("", 'no stage has "parents". Give each a list of stage ids, or []')
        arrival = self._job.get("arrival_ms")
        seconds = None if arrival is None else self._number("", "arrival_ms", arrival) / 1000
        rows = [self._row(place, stage) for place, stage in enumerate(stages)]
        if all(row["stage"].isdecimal() for row in rows):
            rows.sort(key=lambda row: (len(row["stage"]), row["stage"]))
        return [row | self._common | {"arrival": seconds} for row in rows]

    def _row(self, place: int, stage: dict[str, Any]) -> dict[str, Any]:
        name = _text(stage.get("id", place))
        at, parents = f", stage {quote(name)}", stage.get("parents")
        if "parents" not in stage and (near := [key for key in stage if "parent" in key.lower()]):
            self._refuse(at, f'it has {quote(near[0])}. Call that "parents"')
        if not isinstance(parents, list | None):
            self._refuse(at, f"parents is {quote(parents)}. Give a list of stage ids")
        mean = self._number(at, "mean_ms", stage.get("mean_ms")) / 1000
        return {
            "stage": name,
            "stage_name": name,
            "parents": [*map(_text, parents or ())],
            "tasks": self._number(at, "num_tasks", stage.get("num_tasks")),
            "mean": mean,
            "points": self._points(at, stage, mean),
        }

    def _points(self, at: str, stage: dict[str, Any], mean: float) -> list[dict[str, float]]:
        if all(stage.get(wave) is None for wave in _WAVE_KEYS):
            return []
        counts = stage.get("executors")
        if not isinstance(counts, list):
            self._refuse(at, "times by wave need executors, the list of counts that they are for")
        columns = []
        for wave in _WAVE_KEYS:
            times = stage.get(wave) or [None] * len(counts)
            if not isinstance(times, list) or len(times) != len(counts):
                self._refuse(at, f"{wave} is {quote(times)}. Give a time or null for each count")
            columns.append([t if t is None else self._number(at, wave, t) / 1000 for t in times])
        counts = [self._number(at, "a count in executors", count) for count in counts]
        if len(set(counts)) < len(counts) or any(n % 1 or not 0 <= n <= 10**5 for n in counts):
            self._refuse(at, "executors must be different whole numbers, up to 100,000")
        return [_profile_point(mean, *each) for each in sorted(zip(counts, *columns, strict=True))]

    def _number(self, at: str, key: str, value: Any) -> float:
        try:
            number = math.nan if isinstance(value, bool) else float(value)
        except (TypeError, ValueError, OverflowError):
            number = math.nan
        if not math.isfinite(number):
            shown = "missing" if value is None else quote(value)
            self._refuse(at, f"{key} is {shown}. Give a number")
        return number

    def _refuse(self, at: str, fault: str) -> NoReturn:
        raise InputError(f"{self._where}{at}: {fault}.")


def _profile_point(
    mean: float, executors: float, fresh: float | None, first: float | None, rest: float | None
) -> dict[str, float]:
    """Return the task durations at one executor count, deriving missing ones from the others."""
    if first is None:
        first = next(time for time in (fresh, rest, mean) if time is not None)
    return {
        "executors": executors,
        "fresh": first + _FRESH_EXTRA_SECONDS if fresh is None else fresh,
        "first_wave": first,
        "rest_wave": first if rest is None else rest,
    }


def _text(name: Any) -> str:
    """Return an id as text. 3.0 becomes "3", and lone surrogates, which Polars refuses, "?"."""
    whole = isinstance(name, float) and name.is_integer()
    return str(int(name) if whole else name).encode(errors="replace").decode()
