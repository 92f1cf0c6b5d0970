"""bench.py BUILD: times Skerry beside its peers in one run, and checks how its cost grows."""
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

ROUNDS = 9
TASKS = 2000
RATIO_MOST = 2.5
GROWTH_MOST_KIB = 256
FILE_TASKS = 10000
SCALING_MOST = 12
TESTS = 1000
CTEST_RATIO_MOST = 1.5
SIMULATED = 1000000
XARGS_RUNS = 50000
QUEUED = 100000
QUEUE_RATIO_MOST = 2
QUEUED_MOST_BYTES = 2048
IDLE_S = 5
IDLE_MOST_MS = 1


def seconds(command: list[str], given: bytes = b"") -> float:
    began = time.perf_counter()
    subprocess.run(command, input=given, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE,
                   check=True)
    return time.perf_counter() - began


def medians(*rivals: Callable[[], float], rounds: int = ROUNDS) -> list[float]:
    """They take turns, so that a slow moment falls on all alike. The first round is a warm-up."""
    results = [[rival() for rival in rivals] for _ in range(rounds + 1)]
    return [statistics.median(times) for times in zip(*results[1:])]


def peak_kib(command: list[str]) -> int:
    """Sampled, since a child's own figure from wait starts at the size of this interpreter."""
    peak = 0
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        while process.poll() is None:
            for line in Path(f"/proc/{process.pid}/status").read_text().splitlines():
                if line.startswith("VmHWM:"):
                    peak = int(line.split()[1])
            time.sleep(0.01)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return peak


def row(text: str, within: bool) -> bool:
    print(text + ("" if within else "  <- over the bound"), flush=True)
    return within


def trues(skerry: str, count: int) -> list[str]:
    return [skerry, "run", "-q", "-j", "2", "-n", str(count), "/bin/true"]


def launch_cost(skerry: str) -> bool:
    ours, theirs = medians(lambda: seconds(trues(skerry, TASKS)),
                           lambda: seconds(["xargs", "-P2", "-n1", "/bin/true"], b"x\n" * TASKS))
    return row(f"{TASKS} x /bin/true, two at a time: skerry {ours:.2f}s, xargs -P2 {theirs:.2f}s, "
               f"ratio {ours / theirs:.2f} (at most {RATIO_MOST})", ours / theirs <= RATIO_MOST)


def memory_growth(skerry: str) -> bool:
    few, many = (peak_kib(trues(skerry, count)) for count in (TASKS, 10 * TASKS))
    return row(f"skerry's peak memory: {few}K for {TASKS} tasks, {many}K for {10 * TASKS} "
               f"(at most {GROWTH_MOST_KIB}K more)", many - few <= GROWTH_MOST_KIB)


def file_cost(skerry: str, folder: Path, count: int) -> tuple[float, int]:
    path = folder / f"{count}.yaml"
    path.write_text("tasks:\n" + "".join(
        f"  - {{name: t{number}, command: [/bin/true, {number}]}}\n" for number in range(count)))
    began = time.perf_counter()
    kib = peak_kib(["prlimit", "--nofile=256", skerry, "run", "-q", "-j", "2", "-f", str(path)])
    return time.perf_counter() - began, kib


def file_scaling(skerry: str, folder: Path) -> bool:
    """The large file runs once, since it takes as long as ten runs of the small one."""
    before = [file_cost(skerry, folder, FILE_TASKS) for _ in range(2)]
    many_s, many_kib = file_cost(skerry, folder, 10 * FILE_TASKS)
    few_s, few_kib = statistics.median_low([*before, file_cost(skerry, folder, FILE_TASKS)])
    return row(f"a file of {10 * FILE_TASKS} distinct tasks, under ulimit -n 256: {many_s:.1f}s "
               f"and {many_kib}K, against {few_s:.1f}s and {few_kib}K for {FILE_TASKS}: ratios "
               f"{many_s / few_s:.1f} and {many_kib / few_kib:.1f} (at most {SCALING_MOST})",
               max(many_s / few_s, many_kib / few_kib) <= SCALING_MOST)


def ctest_cost(skerry: str, folder: Path) -> bool:
    (folder / "CTestTestfile.cmake").write_text(
        "".join(f"add_test(t{number} /bin/true)\n" for number in range(TESTS)))
    report = str(folder / "report.xml")
    ours, theirs = medians(
        lambda: seconds([skerry, "run", "-j2", "--ctest", str(folder), "--junit", report]),
        lambda: seconds(["ctest", "-j2", "--test-dir", str(folder), "--output-junit", report]))
    return row(f"{TESTS} tests, with JUnit: skerry {ours:.2f}s, ctest -j2 {theirs:.2f}s, ratio "
               f"{ours / theirs:.2f} (at most {CTEST_RATIO_MOST})",
               ours / theirs <= CTEST_RATIO_MOST)


def simulation(skerry: str, folder: Path, containers: int) -> list[str]:
    """100 jobs of ten users, each with ten tasks. Both sizes get the same tasks, in more copies."""
    dice = random.Random(1)
    path = folder / f"simulate{containers}.yaml"
    path.write_text("cluster: {nodes: [{count: 1000, memory: 16G, cores: 8}]}\n" + "---\n".join(
        f"user: u{job % 10}\ntasks:\n" + "".join(
            f"- {{name: t{task}, count: {containers // 1000}, "
            f"cores: {dice.choice([0.5, 1, 2, 4])}, memory: {dice.choice([1, 2, 3, 4, 8])}G, "
            f"estimate: {dice.randint(1000, 100000)}ms}}\n"
            for task in range(10)) for job in range(100)))
    return [skerry, "simulate", "-f", str(path)]


def simulation_cost(skerry: str, folder: Path) -> bool:
    small, large = (simulation(skerry, folder, count) for count in (SIMULATED // 10, SIMULATED))
    few, many, theirs = medians(
        lambda: seconds(small), lambda: seconds(large),
        lambda: seconds(["xargs", "-P2", "-n1", "true"], b"x\n" * XARGS_RUNS), rounds=1)
    return row(f"simulating {SIMULATED} containers on 1000 nodes: {many:.1f}s, which is "
               f"{many / few:.1f} times a tenth of them (at most {SCALING_MOST}), and "
               f"{many / theirs:.2f} times {XARGS_RUNS} x true under xargs -P2 (at most 1)",
               many / few <= SCALING_MOST and many < theirs)


class Server:
    """Its whole budget is taken, so that all that is submitted stays queued."""

    def __init__(self, skerry: str, home: Path) -> None:
        self.words = ["env", f"SKERRY_HOME={home}", skerry]
        self.process = subprocess.Popen([*self.words, "serve", "-j1"], stderr=subprocess.PIPE)
        assert self.process.stderr and b"serving" in self.process.stderr.readline()
        self.ask("submit", "sleep", "1h")
        self.ask("submit", "true")

    def ask(self, *words: str, given: bytes = b"") -> float:
        return seconds([*self.words, *words], given)

    def figure(self, name: str, label: str = "") -> int:
        lines = Path(f"/proc/{self.process.pid}/{name}").read_text().splitlines()
        return next(int(line[len(label):].split()[0]) for line in lines if line.startswith(label))


def queue_rows(empty: Server, full: Server, jobs: int) -> bool:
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


def queue_cost(skerry: str, folder: Path, jobs: int) -> bool:
    empty, full = (Server(skerry, folder / f"{name}{jobs}") for name in ("empty", "full"))
    try:
        return queue_rows(empty, full, jobs)
    finally:
        for server in empty, full:
            server.ask("shutdown", "--now")
            server.process.wait()


def main(build: str) -> int:
    skerry = str(Path(build, "bin/skerry").resolve())
    with tempfile.TemporaryDirectory(prefix="skerry-bench.") as home:
        os.environ.update(SKERRY_HOME=home, LC_ALL="C")
        enforced = json.loads(subprocess.check_output([skerry, "doctor", "--json"]))["enforced"]
        print(f"Medians of {ROUNDS} interleaved runs, with",
              ", ".join(f"{name} {str(how).lower()}" for name, how in enforced.items()))
        if enforced["memory"] == "watchdog":
            print("This host gives no cgroup, so these figures leave out what cgroups cost.")
        return 0 if all([launch_cost(skerry), memory_growth(skerry), ctest_cost(skerry, Path(home)),
                         file_scaling(skerry, Path(home)),
                         *(queue_cost(skerry, Path(home), jobs) for jobs in (1, 1000)),
                         simulation_cost(skerry, Path(home))]) else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1]))
