"""Looking into a run and controlling it, from another terminal or from inside."""
import json
import signal

import pytest
from harness import SKERRY, alive

JOB = """
    name: web
    cluster: {nodes: [{count: 2, memory: 256M, cores: 2}], heartbeat: {interval: 50ms}}
    defaults: {memory: 32M}
    tasks:
      - {name: db, count: 2, service: true, ports: [sql], ready: {log: up},
         command: echo up $SKERRY_ATTEMPT; echo note >&2; exec sleep 600}
      - {name: test, after: db, command: "until [ -e go ]; do sleep 0.05; done; echo done"}
      - {name: last, after: test, command: "true"}
    """


@pytest.fixture
def run(skerry):
    run = skerry.live(JOB)
    run.heard("ready", task="test")
    yield run
    if run.process.poll() is None:
        finish(skerry, run)


def finish(skerry, run):
    skerry.write("go", "")
    return run.finish()


def states(skerry, run):
    [job] = skerry.tell(run, "status", "--json")["jobs"]
    return {copy["name"]: copy["state"] for copy in job["copies"]}


def test_status_and_why_on_a_live_run_and_a_finished_one(skerry, run):
    assert states(skerry, run) == {"db.0": "running", "db.1": "running", "test": "running"}
    text = skerry.call("status").out.decode()
    assert f"sql port {run.heard('allocated')['ports']['sql']}" in text
    assert "it is after test" in text and "it is after test" in skerry.tell(run, "why", "1")
    assert skerry.tell(run, "why", "web", "--json")["waiting"][0]["task"] == "last"
    finish(skerry, run)
    assert set(states(skerry, run).values()) == {"passed"}
    assert "has finished, as passed" in skerry.tell(run, "why", "web")
    assert "--run last" in skerry.call("status").err
    assert b"job 1, web: passed" in skerry.call("status", "--run", "last").out
    assert [node["node"] for node in skerry.tell(run, "node", "list", "--json")] == ["n1", "n2"]
    for words in ["kill", "web"], ["pause", "web"], ["cancel", "web"], ["node", "fail", "n1"]:
        done = skerry.call(*words, "--run", run.folder)
        assert done.status == 125 and "not live" in done.err


def test_a_run_that_was_killed_is_not_shown_as_running(skerry, run):
    run.signal(signal.SIGKILL)
    run.finish(recorded=False)
    skerry.await_clean()
    assert set(states(skerry, run).values()) == {"unfinished"}
    assert skerry.tell(run, "events", "--follow").count("\n") == len(run.events())


def test_with_two_live_runs_one_must_be_named(skerry, run):
    other = skerry.start("sleep", 600)
    other.started()
    assert "several runs are live: 2, 1" in skerry.call("status").err
    assert skerry.call("cancel", "--run", 2, "sleep").status == 0
    assert (other.finish().status, other.exit["reason"]) == (143, "cancelled")


def test_logs_and_events_follow_to_the_end(skerry, run):
    one = skerry.call("logs", "web/db.1")
    assert (one.out, one.err) == (b"up 1\n", "note\n")
    assert sorted(skerry.tell(run, "logs", "db").splitlines()) == ["db.0 | up 1", "db.1 | up 1"]
    logs = skerry.spawn(SKERRY, "logs", "--follow", "web", "--run", run.folder)
    events = skerry.spawn(SKERRY, "events", "--follow", "--run", run.folder, bufsize=0)
    first = events.process.stdout.readline()
    finish(skerry, run)
    assert logs.finish().out.endswith(b"test | done\n")
    assert first + events.finish().out == (run.folder / "events.jsonl").read_bytes()
    assert skerry.tell(run, "logs", "1/test", "--json") == {
        "name": "test", "attempt": 1, "stream": "stdout", "text": "done\n"}


def test_kill_is_a_fault_and_returns_after_the_exit(skerry, run):
    skerry.tell(run, "kill", "--signal", "term", "web/db.1")
    assert (run.exit["reason"], run.exit["signal"], run.heard("fault")["target"]) == (
        "fault", 15, "db.1")
    assert not alive(run.heard("started", task="db", index=1)["pid"])
    assert finish(skerry, run).status == 0


@pytest.mark.parametrize("sandbox", ["default", "strict"])
def test_a_test_can_kill_its_own_service(request, sandbox):
    skerry = request.getfixturevalue("isolating" if sandbox == "strict" else "skerry")
    run = skerry.job("""
        tasks:
          - {name: db, service: true, command: sleep 600}
          - {name: test, after: db, env: {ASAN_OPTIONS: detect_leaks=0},
             command: skerry kill $SKERRY_JOB/db && skerry status --json}
        """, "-j2", "--sandbox", sandbox)
    assert run.status == 0, run.err
    assert json.loads(run.printed("test"))["jobs"][0]["copies"][0]["state"] == "skipped"


def test_a_paused_task_stands_still_until_it_is_resumed(skerry, run):
    skerry.tell(run, "pause", "web/test")
    skerry.write("go", "")
    assert states(skerry, run)["test"] == "paused"
    assert "is paused" in skerry.call("resume", "web/db").err and not run.events("exited")
    skerry.tell(run, "resume", "web")
    assert run.finish().status == 0


def test_cancel_ends_a_paused_job(skerry, run):
    skerry.tell(run, "pause", "web")
    skerry.tell(run, "cancel", "web")
    assert run.events("finished")[0]["result"] == "cancelled" and run.finish().status == 1


def test_every_change_to_the_nodes(skerry, run):
    def nodes(*words):
        skerry.tell(run, "node", *words)
        return {node["node"]: node for node in skerry.tell(run, "node", "list", "--json")}
    assert nodes("add", "n3", "-m1G", "--attribute", "zone=b", "--resource=gpu=2")["n3"][
        "resources"] == {"gpu": 2}
    changed = nodes("update", "n3", "--cores", 3, "--rack", "/r2")["n3"]
    assert (changed["cores"], changed["memory_bytes"], changed["rack"]) == (3, 1 << 30, "/r2")
    assert [node["active"] for node in nodes("activate", "zone=b").values()] == [False, False, True]
    nodes("fail", "n2")
    assert run.heard("ready", task="db", attempt=2)["node"] == "n3"
    assert skerry.tell(run, "logs", "db.1", "--all") == "up 1\nup 2\n"
    assert skerry.tell(run, "logs", "db.1") == "up 2\n"
    assert nodes("enable", "n2")["n2"]["state"] == "up" and nodes("activate")["n2"]["active"]
    assert nodes("disable", "n1")["n1"]["state"] == "disabled"
    nodes("disable", "n2", "--for", "100ms")
    run.heard("node", 2, node="n2", state="up")
    assert list(nodes("remove", "n2")) == ["n1", "n3"]
    assert finish(skerry, run).status == 0
    assert "disabled" in skerry.tell(run, "node", "list")


def test_a_command_that_makes_no_sense_says_why(skerry, run):
    for words, cause in [
            ("kill", "usage"), ("kill nope", 'no job "nope". It has web'),
            ("kill web/nope", "web/nope is running"), ("kill web/db.2", "web/db.2"),
            ("kill web/last", "is running"), ("kill web/", "no task"),
            ("kill -sBIG web", "not a signal"), ("kill -sSTOP web", "skerry pause"),
            ("cancel web/db", "no job"), ("logs web/nope", "nope"), ("why a b", "too many"),
            ("status --run 9", "no run"), ("node", "one of"), ("node add n1", "already"),
            ("node add n3 -m 5", "unit"), ("node add n3 --attribute a", "NAME=VALUE"),
            ("node add n3 --pool p", "pool"), ("node remove n1", "container"),
            ("node update n1 -m1G", "container"), ("node fail n9", "n9")]:
        done = skerry.call(*words.split())
        assert done.status == 125 and cause in done.err, (words, done.err)
    assert not run.events("fault")
