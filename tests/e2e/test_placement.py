"""Stories of where containers go."""
import pytest
from simulation import Simulation, job

ZONES = """placement: pack
nodes:
  - {memory: 8G, rack: /dc1/r1, attributes: {zone: a, networks: [public, lab]}}
  - {memory: 8G, rack: /dc2/r1, attributes: {zone: b, networks: public}}
  - {memory: 8G, rack: /dc2/r2, attributes: {zone: c, networks: "*"}}"""


def test_racks_are_tried_in_order(skerry):
    story = Simulation(skerry, "nodes: [{cores: 1, rack: /dc2/r1}, {cores: 1, rack: /dc2/r2}, "
                               "{cores: 1, rack: /dc1/r1}]",
                       job("a", "memory: 1M, cores: 1, place: {racks: [/dc1/*, /dc2/*]}", 3))
    assert story.nodes() == ["n3", "n1", "n2"]


@pytest.mark.parametrize("placement, nodes", [
    ("spread", "n1 n2 n3"), ("round-robin", "n1 n2 n3"),
    ("pack", "n1 n1 n1"), ("greedy", "n1 n1 n1")])
def test_spread_and_pack(skerry, placement, nodes):
    story = Simulation(skerry, f"nodes: [{{count: 3, memory: 2G}}]\nplacement: {placement}",
                       job("a", "memory: 512M", 3))
    assert story.nodes() == nodes.split()


@pytest.mark.parametrize("place, count, held", [
    ("", 3, {"n1": 3}),
    ("unique: zone", 3, {"n1": 1, "n2": 1, "n3": 1}),
    ("unique: node", 5, {"n1": 1, "n2": 1, "n3": 1}),
    ("balance: zone", 6, {"n1": 2, "n2": 2, "n3": 2}),
    ("balance: rack, racks: /dc2/*", 4, {"n2": 2, "n3": 2}),
    ("nodes: [n2]", 9, {"n2": 8}),
    ("attributes: {networks: [lab, public]}", 99, {"n1": 8, "n3": 8}),
    ("attributes: {networks: lab, zone: c}", 1, {"n3": 1}),
    ("prefer: {nodes: [n3]}", 9, {"n3": 8, "n1": 1}),
    ("prefer: {racks: /dc2/*, attributes: {zone: c, colour: red}}", 1, {"n3": 1}),
    ("prefer: {unique: zone}", 5, {"n1": 3, "n2": 1, "n3": 1}),
    ("racks: [/dc2/r1, '*'], prefer: {nodes: n1}", 9, {"n2": 8, "n1": 1})])
def test_constraints(skerry, place, count, held):
    assert Simulation(skerry, ZONES, job("a", f"place: {{{place}}}", count)).held(0, "node") == held


def test_only_active_nodes_take_work(skerry):
    assert Simulation(skerry, ZONES + "\nactive: {zone: [b, c]}", job("a")).held(0, "node") == {
        "n2": 8, "n3": 8}


@pytest.mark.parametrize("class_, nodes", [
    ("pool: default", ["n2"] * 4 + ["n1"] * 4), ("pool: child", ["n1"] * 4),
    ("pool: default, policy: fixed", ["n2"] * 4)])
def test_preemptable_work_spills_down_into_a_child_pool(skerry, class_, nodes):
    story = Simulation(skerry, "pools: [{name: child, parent: default}]\n"
                               "nodes: [{memory: 4G, pool: child}, {memory: 4G}]",
                       job("a", class_="c"), classes=f"{{name: c, {class_}}}")
    assert story.nodes() == nodes


def test_counted_resources_run_out(skerry):
    story = Simulation(skerry, "nodes: [{memory: 8G}, {memory: 8G, resources: {gpu: 4, disk: 5G}}]",
                       job("a", "resources: {gpu: 1, disk: 2G}"))
    assert story.nodes() == ["n2", "n2"]


def test_an_exclusive_task_has_its_node_to_itself_even_in_the_same_pass(skerry):
    story = Simulation(skerry, "budget: {memory: 8G}", job("alone", "estimate: 1s, "
                       "place: {exclusive: true}", 1), job("plain", "estimate: 5s", 1),
                       job("again", "place: {exclusive: true}", 1))
    assert story.times() == [0, 1, 6]


def test_a_gang_that_can_never_fit_holds_nothing(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 2G}]",
                       job("g", "memory: 1.5G", 3, gang="true"), job("after", "memory: 2G", 2))
    assert story.results["g"] == "refused" and story.held(0) == {"after": 2}


def test_a_gang_is_placed_largest_first(skerry):
    story = Simulation(skerry, "nodes: [{count: 2, memory: 2G}]",
                       "g, gang: true, tasks: [{name: small, count: 2}, {name: big, memory: 2G}]")
    assert story.nodes() == ["n1", "n2", "n2"]


def test_two_gangs_never_hold_half_each_and_a_failed_try_leaks_nothing(skerry):
    story = Simulation(skerry, "nodes: [{count: 4, memory: 1G}]",
                       *(job(name, "estimate: 5s", 3, gang="true") for name in "ab"),
                       job("single", "estimate: 1s", 1))
    assert story.held(0) == {"a": 3, "single": 1} and story.times(job_name="b") == [5] * 3


def test_a_stream_cannot_starve_a_gang(skerry):
    story = Simulation(skerry, "nodes: [{count: 3, memory: 1G}]\novertake: 2",
                       "s, class: normal, tasks: [{name: a, estimate: 300ms}, "
                       "{name: b, estimate: 600ms}, {name: c, count: 999, estimate: 1s}]",
                       job("g", "estimate: 1s", 3, gang="true", class_="normal", at="100ms"))
    assert story.times(job_name="g") == [1.6] * 3
