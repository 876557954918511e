#!/usr/bin/env python3
"""Runs drivers against the mock server and prints their CPU time, wall time and peak RSS."""

import argparse
import json
import os
import select
import shlex
import statistics
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

HERE = Path(__file__).resolve().parent
FILLER = 'The quick "brown" fox jumps over the lazy dog,\nagain and again. '
# Drivers get a bare environment: no keys, no proxies, no telemetry, no bytecode files.
ENVIRONMENT = {
    "PATH": os.environ.get("PATH", ""),
    "PYTHONDONTWRITEBYTECODE": "1",
    "NODE_ENV": "production",
    "OTEL_SDK_DISABLED": "true",
    "ANTHROPIC_OPEN_TELEMETRY": "false",
    "LANGSMITH_TRACING": "false",
    "PYDANTIC_AI_NO_BANNER": "1",
    "DO_NOT_TRACK": "1",
}


@dataclass(frozen=True)
class Scenario:
    conversations: int = 1
    slow_conversations: int = 0  # a cap for slow drivers; 0 for none
    concurrency: int = 1
    tools: int = 10
    rounds: int = 1
    calls: int = 1
    result_bytes: int = 64
    payload_bytes: int = 0
    stream: bool = False
    delta_bytes: int = 20
    block_ms: int = 0
    sleep_ms: int = 0
    warm_up: bool = True

    def batches(self) -> list["Scenario"]:
        """An unmeasured small version of the scenario, then the scenario itself."""
        count = min(self.concurrency, 16)
        warm_up = replace(
            self,
            conversations=count,
            concurrency=count,
            rounds=min(self.rounds, 3),
            payload_bytes=min(self.payload_bytes, 2000),
            block_ms=0,
            sleep_ms=0,
        )
        return [warm_up, self] if self.warm_up else [self]


SCENARIOS = {
    "short": Scenario(2000, slow_conversations=256, concurrency=64, rounds=3, calls=2),
    **{f"long-{n}": Scenario(rounds=n, result_bytes=4096) for n in (20, 200, 1000)},
    "catalog": Scenario(200, slow_conversations=16, concurrency=8, tools=500, rounds=3, calls=2),
    "stream": Scenario(20, slow_conversations=2, stream=True, payload_bytes=200_000),
    "overlap": Scenario(stream=True, calls=4, block_ms=250, sleep_ms=1000),
    "idle": Scenario(2000, concurrency=2000, sleep_ms=2000),
    "cold": Scenario(warm_up=False),
}


@dataclass(frozen=True)
class Driver:
    command: list[str]
    slow: bool = False


def built_in_drivers(build: Path) -> dict[str, Driver]:
    def python(script: str, *args: str) -> Driver:
        path = HERE / "drivers/python" / script
        return Driver([str(build / "venv/bin/python"), str(path), *args], slow=True)

    return {
        "floor": Driver([str(build / "target/release/floor-driver")]),
        "haft": Driver([str(build / "target/release/examples/bench_driver")]),
        "haft-thread": Driver([str(build / "target/release/examples/bench_driver"), "--thread"]),
        "rig": Driver([str(build / "target/release/rig-driver")]),
        "vercel": Driver(["node", str(build / "vercel/driver.mjs")]),
        "anthropic": python("anthropic_driver.py"),
        "anthropic-thread": python("anthropic_driver.py", "--thread"),
        "pydantic": python("pydantic_driver.py"),
        "pydantic-thread": python("pydantic_driver.py", "--thread"),
        "langchain": python("langchain_driver.py"),
    }


@dataclass(frozen=True)
class Sample:
    cpu_us_per_round: float
    wall_s: float
    peak_rss_mb: float
    peak_open: float
    sent_kb_per_round: float


@dataclass
class Result:
    scenario: str
    driver: str
    parameters: Scenario
    samples: list[Sample] = field(default_factory=list)
    median: Sample | None = None
    error: str | None = None


class RunError(Exception):
    """A driver failed, ran out of time or skipped work."""


@contextmanager
def spawn(command: list[str]) -> Iterator["subprocess.Popen[bytes]"]:
    pipe = subprocess.PIPE
    with subprocess.Popen(command, stdin=pipe, stdout=pipe, env=ENVIRONMENT) as process:
        try:
            yield process
        finally:
            process.kill()


def send(process: "subprocess.Popen[bytes]", line: str) -> None:
    assert process.stdin
    process.stdin.write(f"{line}\n".encode())
    process.stdin.flush()


def receive(process: "subprocess.Popen[bytes]", timeout: float) -> str:
    assert process.stdout
    if not select.select([process.stdout], [], [], timeout)[0]:
        raise RunError(f"timed out after {timeout:g} s")
    return process.stdout.readline().decode().strip()


def cpu_seconds(pid: int) -> float:
    """User plus system time of all threads, from the clock that clock_getcpuclockid(3) names."""
    return time.clock_gettime(~pid << 3 | 2)


def peak_rss_mb(pid: int) -> float:
    status = Path(f"/proc/{pid}/status").read_text()
    return int(status.partition("VmHWM:")[2].split()[0]) * 1024 / 1e6


def take_stats(url: str) -> dict[str, Any]:
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with opener.open(f"{url}/stats", data=b"", timeout=60) as response:
        return dict(json.load(response))


def job(url: str, scenario: Scenario) -> str:
    description = "Looks up a record by key in collection {} and returns its text. Read-only."
    return json.dumps(
        {
            "base_url": url,
            "model": "claude-sonnet-4-6",
            "max_tokens": 4096,
            "max_turns": scenario.rounds + 1,
            "stream": scenario.stream,
            "filler": FILLER * (scenario.result_bytes // len(FILLER) + 1),
            "tools": [
                {"name": f"tool_{i}", "description": description.format(i)}
                for i in range(scenario.tools)
            ],
            "batches": [
                {
                    "prompt": json.dumps(asdict(b)),
                    "conversations": b.conversations,
                    "concurrency": b.concurrency,
                }
                for b in scenario.batches()
            ],
        }
    )


def verify(batch: Scenario, line: str, stats: dict[str, Any], wall: float) -> None:
    if stats["failed"]:
        raise RunError(f"{stats['failed']} rejected, first: {stats['first_error']!r}")
    if line != "done":
        raise RunError(f"expected 'done' from the driver, got {line!r}")
    if stats["requests"] != [batch.conversations] * (batch.rounds + 1):
        raise RunError(
            f"{stats['completed']} of {batch.conversations} conversations completed "
            f"in {sum(stats['requests'])} requests"
        )
    if stats["peak_open"] > batch.concurrency:
        raise RunError(f"{stats['peak_open']} conversations at once, limit {batch.concurrency}")
    if wall < batch.rounds * batch.sleep_ms / 1000:
        raise RunError("finished sooner than the tools sleep")


def measure(server: Path, driver: Driver, scenario: Scenario, timeout: float) -> Sample:
    """Runs one fresh server and driver, and returns the figures of the last batch."""
    with spawn([str(server)]) as mock:
        url = receive(mock, 10)
        line = job(url, scenario)
        start, cpu_start = time.perf_counter(), 0.0
        with spawn(driver.command) as process:
            for batch in scenario.batches():
                send(process, line)
                reply = receive(process, timeout)
                wall = time.perf_counter() - start
                cpu = cpu_seconds(process.pid) - cpu_start
                stats = take_stats(url)
                verify(batch, reply, stats, wall)
                line, start, cpu_start = "", time.perf_counter(), cpu_seconds(process.pid)
            rss = peak_rss_mb(process.pid)
    rounds = scenario.conversations * scenario.rounds
    return Sample(
        cpu * 1e6 / rounds, wall, rss, stats["peak_open"], stats["request_bytes"] / 1e3 / rounds
    )


def median(samples: list[Sample]) -> Sample:
    return Sample(*(statistics.median(getattr(s, f.name) for s in samples) for f in fields(Sample)))


def compare(
    server: Path,
    drivers: dict[str, Driver],
    name: str,
    scenario: Scenario,
    repeat: int,
    timeout: float,
) -> list[Result]:
    results = []
    for driver_name, driver in drivers.items():
        cap = driver.slow and scenario.slow_conversations or scenario.conversations
        sized = replace(scenario, conversations=min(cap, scenario.conversations))
        results.append(Result(name, driver_name, sized))
    # Drivers take turns, so that a slow spell of the machine does not fall on one alone.
    for result in results * repeat:
        if result.error is None:
            try:
                sample = measure(server, drivers[result.driver], result.parameters, timeout)
                result.samples.append(sample)
            except (RunError, OSError) as error:
                result.error = str(error)
    for result in results:
        result.median = None if result.error else median(result.samples)
    return results


HEADER = (
    "| scenario | driver | conversations | CPU µs/round | min-max | wall s | peak RSS MB | peak open |\n"
    "|---|---|--:|--:|--:|--:|--:|--:|"
)


def row(result: Result) -> str:
    start = f"| {result.scenario} | {result.driver} | {result.parameters.conversations} |"
    if (m := result.median) is None:
        return f"{start} {result.error} | | | | |"
    cpu = [sample.cpu_us_per_round for sample in result.samples]
    return (
        f"{start} {m.cpu_us_per_round:,.0f} | {min(cpu):,.0f}-{max(cpu):,.0f} "
        f"| {m.wall_s:.3f} | {m.peak_rss_mb:.1f} | {m.peak_open:.0f} |"
    )


def assignment(text: str) -> tuple[str, str]:
    name, _, value = text.partition("=")
    return name, value


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--build", type=Path, required=True, help="the build folder (see README.md)")
    add("--driver", type=assignment, action="append", default=[], metavar="NAME[=COMMAND]")
    add("--scenario", action="append", choices=SCENARIOS)
    add("--set", type=assignment, action="append", default=[], metavar="PARAMETER=VALUE")
    add("--repeat", type=int, default=3)
    add("--timeout", type=float, default=300, help="seconds for one batch")
    add("--json", type=Path, help="write the JSON here instead of printing it")
    args = parser.parse_args()

    drivers = known = built_in_drivers(args.build)
    if unknown := [name for name, command in args.driver if not command and name not in known]:
        parser.error(f"unknown drivers {unknown}; choose from {list(known)} or give NAME=COMMAND")
    if args.driver:
        drivers = {n: Driver(shlex.split(c)) if c else known[n] for n, c in args.driver}
    try:
        overrides = {name: json.loads(value) for name, value in args.set}
        scenarios = {n: replace(SCENARIOS[n], **overrides) for n in args.scenario or SCENARIOS}
    except (TypeError, ValueError) as error:
        parser.error(f"bad --set: {error}")

    server = args.build / "target/release/mock-server"
    results = []
    print(HEADER)
    for scenario_name, scenario in scenarios.items():
        for result in compare(server, drivers, scenario_name, scenario, args.repeat, args.timeout):
            results.append(result)
            print(row(result), flush=True)

    report = json.dumps([asdict(result) for result in results])
    if args.json:
        args.json.write_text(report)
    else:
        print(f"\n{report}")
    return int(any(result.error for result in results))


if __name__ == "__main__":
    sys.exit(main())
