"""One command stands in for Skerry: its input, output, state and status."""
import os
import resource
import signal
import subprocess

import pytest
from harness import SKERRY


def test_copies_output_through_and_says_nothing(skerry):
    run = skerry.run("sh", "-c", "echo out; echo err >&2; exit 3")
    assert (run.status, run.out, run.said) == (3, b"out\n", ["err"])
    assert (run.log("stdout"), run.log("stderr")) == (b"out\n", b"err\n")


@pytest.mark.parametrize("script, status, reason, code, number", [
    ("exit 0", 0, "exit", 0, None),
    ("exit 137", 137, "exit", 137, None),
    ("exit 124", 124, "exit", 124, None),
    ("kill -KILL $$", 137, "signal", None, 9),
    ("kill -USR1 $$", 138, "signal", None, 10),
])
def test_the_reason_comes_from_evidence(skerry, script, status, reason, code, number):
    run = skerry.run("sh", "-c", script)
    assert run.status == status
    assert (run.exit["reason"], run.exit["exit_code"], run.exit["signal"]) == (reason, code, number)


def test_arguments_arrive_byte_for_byte(skerry):
    run = skerry.run("printf", "[%s]", "a b", "", "$HOME", "*", b"\xff", "${SKERRY_JOB}", "-m")
    assert run.out == b"[a b][][$HOME][*][\xff][${SKERRY_JOB}][-m]"


def test_one_command_has_our_input_and_many_have_none(skerry):
    assert skerry.run("cat", input=b"hi\n").out == b"hi\n"
    many = skerry.run("-n", 2, "--output", "all", "cat", input=b"hi\n")
    assert (many.status, many.out) == (0, b"")


def test_a_closed_reader_ends_the_command(skerry):
    run = skerry.start("yes")
    assert run.process.stdout.readline() == b"y\n"
    run.process.stdout.close()
    run.process.stdout = None
    run.finish()
    assert (run.status, run.said) == (128 + signal.SIGPIPE, [])


def test_only_three_descriptors_are_inherited(skerry):
    with open(os.devnull) as extra:
        run = skerry.run("sh", "-c", "ls /proc/$$/fd", pass_fds=[extra.fileno()])
    assert run.out.split() == [b"0", b"1", b"2"]


def test_signals_and_limits_are_as_from_a_fresh_shell(skerry):
    def disturb():
        for number in (signal.SIGINT, signal.SIGHUP, signal.SIGPIPE, signal.SIGCHLD):
            signal.signal(number, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM, signal.SIGCHLD])
        resource.setrlimit(resource.RLIMIT_NOFILE,
                           (300, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
        os.umask(0o027)
    run = skerry.run("cat", "/proc/self/status", "/proc/self/limits", prepare=disturb)
    lines = [line.split() for line in run.out.decode().splitlines()]
    assert ["SigBlk:", "0" * 16] in lines and ["SigIgn:", "0" * 16] in lines
    assert ["Umask:", "0027"] in lines
    assert ["Max", "open", "files", "300"] in [line[:4] for line in lines]


def test_runs_with_its_standard_streams_closed(skerry):
    run = skerry.run("sh", "-c", "cat; echo out", prepare=lambda: os.closerange(0, 3))
    assert (run.status, run.log()) == (0, b"out\n")


@pytest.mark.parametrize("words, status, named", [
    (["no-such-program"], 127, "no-such-program"),
    (["./missing"], 127, "./missing"),
    (["--workdir", "gone", "true"], 127, "gone"),
    (["./orphaned"], 127, "/no/such/interpreter"),
    (["./windows"], 127, "carriage return"),
    (["./plain"], 126, "not executable"),
    (["/usr"], 126, "folder"),
])
def test_a_failed_launch_names_the_cause(skerry, words, status, named):
    for name, text, mode in [("orphaned", "#!/no/such/interpreter\n", 0o755),
                             ("windows", "#!/bin/sh\r\n", 0o755), ("plain", "", 0o644)]:
        (skerry.folder / name).write_bytes(text.encode())
        (skerry.folder / name).chmod(mode)
    run = skerry.run(*words)
    assert (run.status, run.exit["reason"]) == (status, "launch-failed")
    assert run.exit["exit_code"] is None
    assert named in run.exit["message"] and named in run.said[0]
    assert skerry.run("-n", 3, "-j", 1, *words).counts == {"failed": 3}


def test_an_evaluator_gets_its_variables(skerry):
    skerry.env["SKERRY_ITEM"] = "stale"
    run = skerry.run("-n", 2, "-m", "64M", "-c", "0.25", "--name", "probe", "-e", "A=1", "-e",
                     "B=${SKERRY_INDEX}=$A", "env", "-0")
    for event in run.events("exited"):
        env = dict(line.split("=", 1) for line in run.log(event=event).decode().split("\0")[:-1])
        expected = dict(JOB="1", TASK="probe", INDEX=str(event["index"]), COUNT="2", ATTEMPT="1",
                        CONTAINER=event["container"], NODE="local", MEMORY_BYTES="67108864",
                        CORES="0.25", RUN=str(run.folder), DIR=event["dir"], ITEM=None)
        assert {name: env.get("SKERRY_" + name) for name in expected} == expected
        assert (env["A"], env["B"]) == ("1", f"{event['index']}=$A")
        assert os.path.isdir(env["SKERRY_JOB_DIR"])
    assert run.counts == {"passed": 2}


def test_the_temporary_folder_is_short_private_and_removed(skerry):
    run = skerry.run("sh", "-c", 'cd "$TMPDIR"; stat -c "%a $PWD" .; mkdir -p a/b; chmod 0 a')
    mode, path = run.out.decode().split()
    assert mode == "700" and len(path) < 60 and not os.path.exists(path)


def test_staged_files_are_copies_in_the_starting_folder(skerry):
    (skerry.folder / "data").mkdir()
    (skerry.folder / "data/inner").write_text("inner ")
    (skerry.folder / "note").write_text("note ")
    (skerry.folder / "tool").write_text('#!/bin/sh\ncat data/inner note; pwd; echo spoilt >note\n')
    (skerry.folder / "tool").chmod(0o755)
    run = skerry.run("--file", "data/", "--file", "note", "./tool")
    assert run.out.decode() == f"inner note {run.exit['dir']}\n"
    assert (skerry.folder / "note").read_text() == "note "


def test_starts_in_the_working_directory(skerry):
    (skerry.folder / "sub").mkdir()
    assert skerry.run("--workdir", "sub", "pwd").out.decode() == f"{skerry.folder}/sub\n"
    assert skerry.run("pwd").out.decode() == f"{skerry.folder}\n"


def test_reads_from_a_terminal(skerry):
    ours, theirs = os.openpty()
    run = skerry.spawn("setsid", "--wait", "--ctty", SKERRY, "run", "head", "-1", stdin=theirs,
                       stderr=subprocess.DEVNULL, start_new_session=False)
    os.write(ours, b"typed\n")
    assert run.finish().out == b"typed\n"
    os.close(ours)
    os.close(theirs)


@pytest.mark.parametrize("piped", [True, False])
def test_a_retry_reads_the_same_input(skerry, piped):
    data = b"".join(b"%d\n" % number for number in range(100_000))
    (skerry.folder / "data").write_bytes(data)
    script = "[ $SKERRY_ATTEMPT = 3 ] && exec cat; head -c $((SKERRY_ATTEMPT * 99999)) >seen; false"
    with open(skerry.folder / "data") as file:
        run = skerry.run("--retries", 2, "sh", "-c", script,
                         **(dict(input=data) if piped else dict(stdin=file)))
    assert (run.status, run.out) == (0, data)


def test_input_that_is_not_read_is_left_for_the_next_reader(skerry):
    run = skerry.run("--retries", 1, "sh", "-c", "read a; echo $a; false", input=b"1\n2\n",
                     under=["sh", "-c", '"$@"; cat', "sh"])
    assert run.out == b"1\n1\n2\n"


def test_a_background_run_leaves_the_terminal_to_the_shell(skerry):
    master, terminal = os.openpty()
    shell = ["setsid", "--ctty", "--wait", "sh", "-mc", '"$@" & wait $!', "sh"]
    run = skerry.run("-t", "20s", "cat", under=shell, stdin=terminal, start_new_session=False)
    os.close(master)
    os.close(terminal)
    assert (run.status, run.exit["reason"]) == (0, "exit")


def test_staging_leaves_out_the_home_and_the_run(skerry):
    (skerry.folder / "mine").touch()
    assert skerry.run("--file", ".", "ls", skerry.folder.name).out == b"mine\n"
