"""What a long queue costs a server."""
import contextlib
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path

from timing import medians, row, seconds

QUEUED = 100000
QUEUE_RATIO_MOST = 2
QUEUED_MOST_BYTES = 2048
IDLE_S = 5
IDLE_MOST_MS = 1


class Server:
    def __init__(self, skerry: str, home: Path, cores: int) -> None:
        self.words = ["env", f"SKERRY_HOME={home}", skerry]
        self.process = subprocess.Popen([*self.words, "serve", f"-j{cores}"],
                                        stderr=subprocess.PIPE)
        assert self.process.stderr and b"serving" in self.process.stderr.readline()

    def ask(self, *words: str, given: bytes = b"") -> float:
        return seconds([*self.words, *words], given)

    def figure(self, name: str, label: str = "") -> int:
        lines = Path(f"/proc/{self.process.pid}/{name}").read_text().splitlines()
        return next(int(line[len(label):].split()[0]) for line in lines if line.startswith(label))


@contextlib.contextmanager
def serving(skerry: str, home: Path, cores: int) -> Iterator[Server]:
    server = Server(skerry, home, cores)
    try:
        yield server
    finally:
        server.ask("shutdown", "--now")
        server.process.wait()


def queue_rows(empty: Server, full: Server, jobs: int) -> bool:
    """Each one's whole budget is taken, so that all that is submitted stays queued."""
    for server in empty, full:
        server.ask("submit", "sleep", "1h")
        server.ask("submit", "true")
    before_kib = full.figure("status", "VmRSS:")
    for job in range(jobs):
        lines = "".join(f"item-{job}-{task}\n" for task in range(QUEUED // jobs))
        full.ask("submit", "--each", "-", "echo", given=lines.encode())
    each = (full.figure("status", "VmRSS:") - before_kib) * 1024 // QUEUED
    times = medians(lambda: full.ask("submit", "true"), lambda: empty.ask("submit", "true"),
                    lambda: full.ask("status", "2"), lambda: empty.ask("status", "2"), rounds=51)
    submit, status = times[0] / times[1], times[2] / times[3]
    before_ns = full.figure("schedstat")
    time.sleep(IDLE_S)
    idle_ms = (full.figure("schedstat") - before_ns) / 1e6
    return row(f"a server with {QUEUED} distinct tasks queued, in {jobs} job(s): a submission "
               f"takes {submit:.2f} and a status {status:.2f} times the "
               f"{times[1] * 1000:.1f}ms and {times[3] * 1000:.1f}ms with none (at most "
               f"{QUEUE_RATIO_MOST}); {each} bytes a task (at most {QUEUED_MOST_BYTES}); "
               f"{idle_ms:.2f}ms of CPU in {IDLE_S}s idle (at most {IDLE_MOST_MS})",
               max(submit, status) <= QUEUE_RATIO_MOST and each <= QUEUED_MOST_BYTES and
               idle_ms <= IDLE_MOST_MS)


def queue_cost(skerry: str, folder: Path) -> bool:
    within = True
    for jobs in 1, 1000:
        with serving(skerry, folder / f"empty{jobs}", 1) as empty, \
                serving(skerry, folder / f"full{jobs}", 1) as full:
            within &= queue_rows(empty, full, jobs)
    return within
