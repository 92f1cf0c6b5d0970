"""A server that can't write."""
import os
import signal

import pytest
from harness import SKERRY, state, wait_for
from serving import until

FILLED = f"""
    mount -t tmpfs -o size=4m none small && export SKERRY_HOME=$PWD/small || exit
    skerry submit -j1 sh -c 'echo 1 >>ran; {until("go")}'
    skerry submit sh -c 'echo 2 >>ran'
    until skerry events | grep -q '"ready"'; do sleep 0.05; done
    cat /dev/zero >small/filler
    troubled() {{ until skerry status 2>&1 | grep -q 'disk is full'; do sleep 0.05; done; }}
    """


def on_a_full_disk(skerry, script):
    """What the script printed, and which of its two jobs ran."""
    (skerry.folder / "small").mkdir()
    run = skerry.spawn("unshare", "-rm", "sh", "-c", FILLED + script + "; skerry shutdown").finish()
    assert run.status == 0, run.err
    return run.out.decode().split()[2:], (skerry.folder / "ran").read_text().split()


def test_new_work_is_refused_and_nothing_is_lost(isolating, server):
    assert on_a_full_disk(isolating, """
        skerry submit true || echo refused
        touch go; troubled; rm small/filler
        skerry wait 1 2 && skerry submit true && skerry wait && echo passed""") == (
        ["refused", "3", "passed"], ["1", "2"])


@pytest.mark.parametrize("before", [":", "touch go; troubled"], ids=["queued", "granted"])
def test_a_cancel_is_answered_once_it_is_stored_and_its_task_never_runs(isolating, server, before):
    assert on_a_full_disk(isolating, f"""
        {before}
        (skerry cancel 2 2>said; echo cancel $?) &
        until grep -qs 'disk is full' said && ! skerry top | grep -q '^ *2 '; do sleep 0.05; done
        echo room; rm small/filler; wait; touch go
        skerry wait 1; skerry wait 2; echo wait $?""") == (
        ["room", "cancel", "0", "wait", "1"], ["1"])


@pytest.mark.parametrize("manner", ["--now", "--leave"])
def test_a_shutdown_that_can_not_be_stored_fails_and_loses_nothing(isolating, server, manner):
    assert on_a_full_disk(isolating, f"""
        touch go; troubled
        skerry shutdown {manner}; echo $?
        rm small/filler
        until skerry submit true; do sleep 0.05; done; skerry wait && echo passed""") == (
        ["125", "3", "passed"], ["1", "2"])


@pytest.mark.parametrize("restart", [False, True])
def test_events_that_can_not_be_written_are_held_and_leave_no_hole(skerry, server, restart):
    server.start("-j1")
    waiting = skerry.spawn(SKERRY, "submit", "--wait", "--out=o", "-n2", "sh", "-c",
                           until("go$SKERRY_INDEX"))
    events = skerry.folder / "o/events.jsonl"
    wait_for(lambda: events.exists() and '"ready"' in events.read_text())
    events.rename(events.with_name("aside"))
    events.mkdir()
    skerry.write("go0", "")
    server.heard("started", index=1)
    assert f"cannot write {events}: Is a directory" in skerry.call("status").err
    skerry.write("go1", "")
    server.ask("submit", "--wait", "true")
    if restart:
        server.restart()
    os.kill(pid := server.pid, signal.SIGSTOP)
    wait_for(lambda: state(pid) == "T")
    events.rmdir()
    events.with_name("aside").rename(events)
    os.kill(pid, signal.SIGCONT)
    assert waiting.finish().status == 0
    wait_for(lambda: "ended" in server.ask("status", "--run=./o"))
    assert skerry.call("status").err == ""


def test_a_run_whose_events_are_held_is_not_pruned_and_harms_no_other(skerry, server):
    server.start("-j1", "--keep=2").sh(until("go"), "--out=held")
    events = skerry.folder / "held/events.jsonl"
    wait_for(lambda: '"ready"' in events.read_text())
    events.rename(events.with_name("aside"))
    events.mkdir()
    skerry.write("go", "")
    for folder in "other", "reused":
        server.ask("submit", "--wait", f"--out={folder}", "-n3", "true")
    server.ask("run", "--out=reused", "false", status=1)
    server.kill()
    events.rmdir()
    events.with_name("aside").rename(events)
    server.start().ask("wait", "--run=./held")
    server.ask("wait", "--run=./reused", status=1)


def test_a_waiter_says_why_it_waits_and_its_cancel_is_taken(isolating, server):
    assert on_a_full_disk(isolating, """
        rm small/filler; skerry submit --wait sh -c 'echo 3 >>ran' 2>said & waiter=$!
        until grep -qs submitted said; do sleep 0.05; done
        cat /dev/zero >small/filler; kill $waiter
        until grep -q 'disk is full' said; do sleep 0.05; done
        rm small/filler; wait $waiter; echo $?; grep -c 'not been cancelled' said
        touch go; skerry wait 2""") == (["143", "0"], ["1", "2"])
