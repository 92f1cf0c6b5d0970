"""The sample suite, and the examples for CI."""
import shutil
from xml.etree import ElementTree

import pytest
from harness import BUILD, ROOT, module, need

SAMPLES = ROOT / "samples"


def test_the_job_file(skerry):
    need("cc")
    run = skerry.run("-f", SAMPLES / "suite/suite.yaml")
    assert (run.counts, run.printed("sum")) == ({"passed": 10}, "664579 primes\n")


def shell(skerry, script, **variables):
    path = f"{BUILD / 'bin'}:{skerry.env['PATH']}"
    return skerry.spawn("sh", "-ec", script, cwd=skerry.folder / "samples/suite",
                        env={**skerry.env, "PATH": path, **variables}).finish()


@pytest.mark.parametrize("name", ["github-actions.yml", "gitlab-ci.yml"])
def test_the_steps_of_a_ci_example_run_the_cmake_project(skerry, name):
    need("cmake", "make", "cc")
    shutil.copytree(SAMPLES, skerry.folder / "samples")
    example = module("yaml").safe_load((SAMPLES / "ci" / name).read_text())
    build, test = (example["test"]["script"] if "test" in example else
                   [step["run"] for step in example["jobs"]["test"]["steps"][2:4]])
    assert shell(skerry, build).status == 0
    reasons = []
    for shard in "12":
        shell(skerry, test + " -m128M", SHARD=f"{shard}/2", CI_NODE_INDEX=shard, CI_NODE_TOTAL="2")
        report = ElementTree.parse(skerry.folder / "samples/suite/report.xml")
        reasons += [(case.get("name"), [node.get("type") for node in case.iter("failure")])
                    for case in report.iter("testcase")]
    assert len(reasons) == 12
    assert {name: why for name, why in reasons if why} == {"eats-memory": ["oom"],
                                                           "hangs": ["timeout"]}
