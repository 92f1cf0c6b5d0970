"""Stories of admission, shares, overtaking and preemption."""
import pytest
from simulation import Simulation, job


def test_a_fixed_class_serves_the_oldest_first(skerry):
    story = Simulation(skerry, "budget: {memory: 64G, cores: 4}\novertake: 0", """
        a, class: fixed, defaults: {cores: 1}, tasks: [
        {name: w, estimate: 1s}, {name: x, estimate: 2s}, {name: y, estimate: 3s},
        {name: z, count: 3}]""", job("b", "cores: 1", 1, class_="fixed"),
                       classes="{name: fixed, policy: fixed}")
    assert story.held(0) == {"a": 4} and story.events("status")[0]["outstanding_requests"] == 2
    assert story.times(job_name="a")[4:] == [1, 2] and story.times(job_name="b") == [3]


def test_two_users_get_equal_memory_in_whole_quanta(skerry):
    story = Simulation(skerry, "nodes: [{count: 10, memory: 60G}]\nquantum: 15G\nplacement: pack",
                       job("a", "memory: 14G", user="a"), job("b", "memory: 28G", user="b"))
    assert story.held(0) == {"a": 20, "b": 10} and not story.victims
    assert {event["memory_bytes"] >> 30 for event in story.events("allocated")} == {15, 30}


@pytest.mark.parametrize("late", ["0s", "1s"])
def test_users_share_equally_and_then_their_jobs(skerry, late):
    story = Simulation(skerry, "budget: {memory: 12G}", job("a1", user="a"),
                       job("a2", user="a", at=late), job("a3", user="a", at=late),
                       job("b1", user="b", at=late))
    assert story.held(1) == story.held(9999) == {"a1": 2, "a2": 2, "a3": 2, "b1": 6}
    assert len(story.victims) == (0 if late == "0s" else 10)


@pytest.mark.parametrize("late", ["0s", "1s"])
def test_classes_share_by_weight(skerry, late):
    story = Simulation(skerry, "budget: {memory: 14G}", job("c", class_="c"),
                       job("b", at=late), job("a", class_="a", at=late),
                       classes="{name: a, weight: 200}, {name: c, weight: 50}")
    assert story.held(1) == {"a": 8, "b": 4, "c": 2}


def test_a_share_is_the_larger_fraction_and_what_one_cannot_use_goes_to_others(skerry):
    story = Simulation(skerry, "budget: {memory: 18G, cores: 9}",
                       job("memory", "memory: 4G, cores: 1"), job("cores", "cores: 3"))
    assert story.held(0) == {"memory": 3, "cores": 2}
    story = Simulation(skerry, "budget: {memory: 8G}", job("few", count=1), job("many"))
    assert story.held(0) == {"few": 1, "many": 7}


def test_a_better_priority_is_served_first(skerry):
    story = Simulation(skerry, "budget: {memory: 8G}", job("ten"), job("seven", "", 6, class_="p"),
                       classes="{name: p, priority: 7}")
    assert story.held(0) == {"seven": 6, "ten": 2}


@pytest.mark.parametrize("doubling, sizes", [("true", [1, 2, 4, 8, 16]), ("false", [1] + [16] * 4)])
def test_a_job_ramps_up(skerry, doubling, sizes):
    story = Simulation(skerry, "budget: {memory: 16G}", job("a", "ready: {after: 1s}", class_="r"),
                       classes=f"{{name: r, ramp: {{initial: 1, doubling: {doubling}}}}}")
    assert [story.held(second)["a"] for second in range(5)] == sizes


def test_an_allotment_caps_a_user_and_refuses_what_is_above_it(skerry):
    story = Simulation(skerry, "budget: {memory: 16G}\nallotment: 4G",
                       *(job(name, "memory: 2G, estimate: 5s", 1, class_="f") for name in "abc"),
                       job("other", "memory: 4G", 1, class_="f", user="other"),
                       job("huge", "memory: 5G", 1, class_="f"), classes="{name: f, policy: fixed}")
    assert story.held(0) == {"a": 1, "b": 1, "other": 1} and story.times(job_name="c") == [5]
    [refusal] = story.events("refused", job_name="huge", reason="too-large")
    assert refusal["message"] == "t needs 5G, but a user's allotment is 4G."


def test_a_reservation_takes_the_smallest_empty_node_that_is_large_enough(skerry):
    story = Simulation(skerry, "nodes: [{memory: 8G}, {memory: 4G}, {memory: 2G}]",
                       job("r", "memory: 3G", 1, class_="r"), job("rest"),
                       classes="{name: r, policy: reserve}")
    assert story.events("allocated", job_name="r", node="n2", memory_bytes=4 << 30)
    assert story.held(0, by="node") == {"n1": 8, "n2": 1, "n3": 2}


@pytest.mark.parametrize("task, keys, reason, words", [
    ("memory: 3.5G", {}, "too-large", "needs 3.5G, but the largest node has 3G"),
    ("resources: {gpu: 1}", {}, "too-large", "needs 1 gpu, but the most"),
    ("place: {nodes: [n9]}", {}, "no-such-node", 'ruled out by "nodes"'),
    ("place: {pool: none}", {}, "no-such-node", 'ruled out by "pool"'),
    ("", {"class_": "gone"}, "bad-class", "normal, background, fair"),
    ("memory: 2G", {"gang": "true"}, "too-large", "needs 5 x 2G and 0.01 cores at once, but even "
                                                  "an empty cluster has room for 4."),
    ("memory: 2G}, {name: s, service: true, count: 4, memory: 2G", {}, "too-large",
     "beside its job")])
def test_what_could_never_run_is_refused_and_the_rest_go_on(skerry, task, keys, reason, words):
    story = Simulation(skerry, "nodes: [{count: 4, memory: 3G}]", job("bad", task, 5, **keys),
                       job("exact", "memory: 3G, estimate: 1s", 5))
    [refusal] = story.events("refused")
    assert refusal["reason"] == reason and words in refusal["message"]
    assert story.results == {"bad": "refused", "exact": "passed"} and story.held(0) == {"exact": 4}


STREAM = ("a, class: normal, defaults: {cores: 1}, tasks: [{name: first, estimate: 1500ms}, "
          "{name: large, cores: 2, estimate: 1s}, {name: small, count: 1000, estimate: 1s}]")


@pytest.mark.parametrize("rule, passes", [("", 16), ("overtake: 3", 3), ("overtake: 0", 0)])
def test_a_stream_of_small_tasks_cannot_starve_a_large_one(skerry, rule, passes):
    story = Simulation(skerry, f"budget: {{memory: 8G, cores: 2}}\n{rule}", STREAM)
    assert [event["task"] for event in story.events("allocated")].index("large") == 1 + passes


@pytest.mark.parametrize("class_", ["normal", "fixed"])
def test_nor_can_a_stream_from_another_job(skerry, class_):
    story = Simulation(skerry, "budget: {memory: 8G, cores: 2}",
                       f"a, class: {class_}, defaults: {{cores: 1}}, tasks: [{{name: first, "
                       "estimate: 1500ms}, {name: small, count: 1000, estimate: 1s}]",
                       job("large", "cores: 2, estimate: 1s", 1, class_=class_, at="100ms"),
                       classes="{name: fixed, policy: fixed}")
    assert [event["job_name"] for event in story.events("allocated")].index("large") == 2 + 16


def test_room_is_held_where_it_is_free_soonest_and_backfilled(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 3G}]\novertake: 1", """
        a, tasks: [{name: slow, estimate: 99s, place: {nodes: n1}},
        {name: soon, estimate: 10s, place: {nodes: n2}}, {name: large, memory: 3G, estimate: 1s},
        {name: long, count: 4, estimate: 50s}, {name: brief, count: 6, estimate: 4s}]""")
    assert story.nodes(task="long")[:2] == ["n1", "n1"]
    assert story.times(task="brief")[:5] == [0, 0, 4, 4, 11]
    assert (story.times(task="large"), story.nodes(task="large")) == ([10], ["n2"])


def test_work_that_needs_no_gpu_goes_on_beside_a_wait_for_one(skerry):
    story = Simulation(skerry, "nodes: [{memory: 4G, resources: {gpu: 1}}]\novertake: 1",
                       "a, tasks: [{name: gpu, count: 2, resources: {gpu: 1}}, "
                       "{name: cpu, count: 9, estimate: 1s}]")
    assert len(story.times("exited", task="cpu")) == 9


def test_a_hold_never_stops_a_job_whose_service_runs(skerry):
    story = Simulation(skerry, "budget: {memory: 2G}\novertake: 0",
                       "a, class: normal, tasks: [{name: s, service: true}, "
                       "{name: t, after: s, count: 5, estimate: 1s}]",
                       job("large", "memory: 2G, estimate: 1s", 1, class_="normal", at="500ms"))
    assert story.results == {"a": "passed", "large": "passed"}
    assert story.times(job_name="large") == story.times("exited", reason="stopped") == [5]


def test_of_two_jobs_whose_services_block_each_other_the_younger_fails(skerry):
    story = Simulation(skerry, "budget: {memory: 3G}", *(
        f"{name}, class: normal, tasks: [{{name: s, service: true}}, "
        "{name: t, memory: 2G, after: s, estimate: 1s}]" for name in ("old", "young")))
    assert story.results == {"old": "passed", "young": "failed"}
    assert "only services and drivers hold room" in story.events("omitted")[0]["message"]


def test_a_victim_exits_before_the_grant_and_runs_again_afterwards(skerry):
    story = Simulation(skerry, "budget: {memory: 512M}",
                       job("idle", "memory: 128M, estimate: 9s", 1, class_="background"),
                       job("work", "memory: 512M, estimate: 2s", 1, class_="normal", at="1s"))
    assert [(event["elapsed_ms"], event["event"], event["job_name"], event["attempt"])
            for event in story.all if event["event"] in ("allocated", "exited")] == [
        (0, "allocated", "idle", 1), (1000, "exited", "idle", 1), (1000, "allocated", "work", 1),
        (3000, "exited", "work", 1), (3000, "allocated", "idle", 2), (12000, "exited", "idle", 2)]
    assert story.events("finished", job_name="idle", passed=1, flaky=0)


def test_no_one_dies_where_the_request_still_would_not_fit(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 2G}]",
                       job("firm", count=2, class_="normal"), job("idle", class_="background"),
                       job("large", "memory: 2G", 1, class_="normal", at="1s"))
    assert not story.victims and story.held(1) == {"firm": 2, "idle": 2}


def test_fragments_are_cleared_on_one_node_and_no_more(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 4G}]",
                       job("idle", count=4, class_="background"),
                       job("large", "memory: 3G", 1, at=1))
    assert story.victims == ["idle.3"] and story.held(1) == {"idle": 4, "large": 1}


def test_a_large_victim_spares_a_small_one(skerry):
    story = Simulation(skerry, "budget: {memory: 4G}",
                       job("big", "memory: 3G", 1, class_="background"),
                       job("small", "", 1, class_="background", at=1),
                       job("work", "memory: 3G", 1, at=2))
    assert story.victims == ["big.0"]


def test_a_peer_yields_only_while_it_keeps_at_least_as_much(skerry):
    story = Simulation(skerry, "budget: {memory: 3G}", job("a"), job("b", at=1))
    assert story.victims == ["a.2"] and story.held(9999) == {"a": 2, "b": 1}
    story = Simulation(skerry, "budget: {memory: 3G}", job("a"), job("b", class_="normal", at=1))
    assert story.held(1) == {"b": 3}


def test_investment_takes_the_worst_priority_then_the_unready_then_the_youngest(skerry):
    story = Simulation(skerry, "budget: {memory: 4G}", job("worst", "", 1, class_="background"),
                       job("unready", "ready: {after: 1h}", 1), job("old", "", 1, at=1),
                       job("young", "", 1, at=2),
                       *(job(f"n{at}", "", 1, class_="normal", at=at) for at in (3, 4, 5, 6)))
    assert story.victims == ["worst.0", "unready.0", "young.0", "old.0"]


@pytest.mark.parametrize("eviction, nodes", [("investment", ["n1", "n2"]), ("machine", ["n2"] * 2)])
def test_machine_clears_as_few_nodes_as_it_can(skerry, eviction, nodes):
    story = Simulation(skerry, f"nodes: [{{memory: 2G}}, {{memory: 3G}}]\neviction: {eviction}",
                       job("idle", class_="background"), job("work", "", 2, at=1))
    assert sorted(story.nodes(job_name="work")) == nodes


def test_a_gang_is_preempted_and_requeued_whole(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 2G}]", """
        g, class: background, gang: true, tasks: [{name: done, estimate: 1s},
        {name: runs, estimate: 5s}, {name: later, after: runs, estimate: 1s}]""",
                       job("work", "memory: 2G, estimate: 1s", 2, at=2))
    assert story.times(job_name="g") == [0] * 3 + [3] * 3
    assert story.times("started", task="later") == [8]
    assert [event["task"] for event in story.events("released", reason="released")] == ["later"]
    assert story.events("finished", job_name="g", result="passed", passed=3)


def test_nothing_is_started_only_to_be_preempted_in_the_same_pass(skerry):
    story = Simulation(skerry, "budget: {memory: 1G}", job("meek", "estimate: 1s", 1),
                       job("firm", "estimate: 1s", 5, class_="normal"))
    assert not story.victims and story.times(job_name="meek") == [5]


def test_a_peer_takes_free_room_before_a_victims(skerry):
    story = Simulation(skerry, "nodes: [{memory: 8G}, {memory: 4G}]", job("a", "", 2),
                       "c, at: 7s, tasks: [{name: solo, place: {exclusive: true}}, "
                       "{name: w, count: 7}]")
    assert not story.victims


def test_a_later_victim_of_the_same_pass_spares_an_earlier_one(skerry):
    story = Simulation(skerry, "budget: {memory: 4G}",
                       "idle, class: background, tasks: [{name: l, memory: 3G}, {name: s}]",
                       "work, at: 1s, tasks: [{name: one}, {name: two, memory: 2G}]")
    assert [event["task"] for event in story.events("exited")] == ["l"]
    assert story.held(1) == {"idle": 1, "work": 2}


def test_a_service_keeps_off_the_only_node_that_its_job_needs(skerry):
    story = Simulation(skerry, "nodes: [{memory: 2G}, {memory: 4G}]", """
        a, tasks: [{name: lint, estimate: 1s}, {name: db, service: true},
        {name: test, memory: 4G, estimate: 5s, after: db}]""")
    assert story.results == {"a": "passed"} and story.nodes(task="db") == ["n1"]


def test_while_a_service_is_preempted_nothing_that_is_after_it_starts(skerry):
    story = Simulation(skerry, "budget: {memory: 4G}", """
        a, class: background, tasks: [{name: db, service: true, memory: 3G},
        {name: test, count: 3, estimate: 5s, after: db}]""",
                       job("work", "memory: 2G, estimate: 60s", 1, at=1))
    assert story.times(task="db") == [0, 61] and story.times(task="test") == [0, 61, 66]


def test_no_room_is_held_behind_a_service_that_never_ends(skerry):
    story = Simulation(skerry, "budget: {memory: 4G}",
                       job("s", "service: true", 1, class_="normal"),
                       job("large", "memory: 4G", 1), job("small", "estimate: 1s", 30))
    assert story.results["small"] == "passed"
