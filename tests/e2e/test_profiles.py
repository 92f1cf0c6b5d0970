"""Seccomp profiles in Docker's format."""
import errno
import json
import platform

import pytest

NATIVE = {"x86_64": "amd64", "aarch64": "arm64"}[platform.machine()]
# Prints how a harmless call ends, with each of several arguments.
CALLER = """import os
for which, who in (0, 0), (1, 0), (2, 0), (0, 0x40000000):
    try:
        os.getpriority(which, who)
        print(0)
    except OSError as error:
        print(error.errno if error.errno != 3 else 0)
"""


def profile(*rules, **keys):
    rules = [{"names": ["getpriority"], "action": "SCMP_ACT_ERRNO", **rule} for rule in rules]
    return {"defaultAction": "SCMP_ACT_ALLOW", "syscalls": rules, **keys}


def argument(index, operator, value, second=0):
    return {"index": index, "op": f"SCMP_CMP_{operator}", "value": value, "valueTwo": second}


def call(skerry, content, *words):
    text = content if isinstance(content, str) else json.dumps(content, indent="\t")
    return skerry.run("--seccomp", skerry.write("profile.json", text.encode()), *words,
                      "/usr/bin/python3", "-I", "-S", "-c", CALLER)


@pytest.mark.parametrize("rule, answers", [
    ({}, "1111"),
    ({"errnoRet": 5}, "5555"),
    ({"args": [argument(0, "EQ", 1)]}, "0100"),
    ({"args": [argument(0, "EQ", 0), argument(1, "GT", 0)]}, "0001"),
    ({"args": [argument(0, "EQ", 1), argument(0, "EQ", 2)]}, "0110"),
    ({"args": [argument(0, "MASKED_EQ", 2, 2)]}, "0010"),
    ({"includes": {"arches": ["s390x", NATIVE], "minKernel": "4.8"}}, "1111"),
    ({"includes": {"arches": ["s390x"]}}, "0000"),
    ({"includes": {"minKernel": "99.0"}}, "0000"),
    ({"includes": {"caps": ["CAP_SYS_ADMIN"]}}, "0000"),
    ({"excludes": {"caps": ["CAP_SYS_ADMIN"]}}, "1111"),
    ({"excludes": {"arches": [NATIVE]}}, "0000")])
def test_a_rule_applies_as_its_conditions_say(skerry, rule, answers):
    assert "".join(call(skerry, profile(rule)).out.decode().split()) == answers


@pytest.mark.parametrize("sandbox", ["none", "default", "strict"])
def test_a_list_of_what_is_allowed_works_in_every_sandbox(isolating, sandbox):
    calls = ("execve brk mmap munmap mprotect access faccessat openat newfstatat fstat close read "
             "pread64 write arch_prctl set_tid_address exit_group a_call_of_tomorrow").split()
    isolating.write("allowed.json", "\ufeff" + json.dumps({
        "defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": errno.EXDEV,
        "archMap": [{"architecture": "SCMP_ARCH_X86_64", "subArchitectures": ["SCMP_ARCH_X86"]},
                    {"architecture": "SCMP_ARCH_AARCH64", "subArchitectures": None}],
        "syscalls": [{"names": calls, "action": "SCMP_ACT_ALLOW", "includes": {}, "args": None}]}))
    run = isolating.job("""
        tasks:
          - {name: held, command: [nice], seccomp: allowed.json, env: {LC_ALL: C}}
          - {name: next, command: [nice]}
        """, "-j1", "--sandbox", sandbox)
    assert b"cross-device" in run.log("stderr", run.exits["held"])
    assert run.exits["held"]["enforced"]["seccomp"] and run.verdicts["next"] == "passed"


def test_a_profile_may_kill(skerry):
    run = call(skerry, profile({"action": "SCMP_ACT_KILL_PROCESS"}))
    assert (run.exit["reason"], run.exit["signal"]) == ("signal", 31)


@pytest.mark.parametrize("content, cause", [
    (profile({"names": ["getprority"]}), "not a known system call"),
    (profile({"action": "SCMP_ACT_NOTIFY"}), "SCMP_ACT_NOTIFY"),
    (profile({"arg": []}), 'did you mean "args"'),
    (profile({"args": [argument(6, "EQ", 1)]}), "from 0 to 5"),
    (profile({"includes": {"arches": ["x86-64"]}}), "not a known architecture"),
    (profile({"names": []}), "names no system call"),
    (profile(listenerPath="socket"), "listenerPath"),
    ({"syscalls": []}, '"defaultAction" is missing'),
    ('{"defaultAction": ', "profile.json:2:1"), ("", "one JSON object")])
def test_a_profile_is_refused_rather_than_weakened(skerry, content, cause):
    run = call(skerry, content)
    assert (run.status, run.out) == (125, b"") and "profile.json:" in run.err and cause in run.err
