import math
from functools import cache

from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.model import AppError, Part
from torchkeeper.repair.updates.choosing import largest

APP = "app:ComfyUI"


def failing(name, kind):
    return Part("node", name.partition(":")[2], "fails", AppError(kind, ""))


@given(count=st.integers(1, 300), breaks_a_node=st.booleans(), data=st.data())
def test_exactly_the_culprits_are_held_back_after_few_trials(count, breaks_a_node, data):
    nodes = [f"node:{number}" for number in range(count)]
    break_others, break_themselves, need_the_app = (
        data.draw(st.sets(st.sampled_from(nodes), max_size=3)) for _ in "abc"
    )

    @cache
    def losers_with(moving):
        lost = [failing(f"node:hurt by {part}", "error") for part in moving & break_others]
        lost += [failing(part, "code") for part in moving & break_themselves]
        if APP not in moving:
            lost += [failing(part, "app-name") for part in moving & need_the_app]
        elif breaks_a_node:
            lost.append(failing("node:old", "app-name"))
        return tuple(lost)

    choice = largest([APP, *nodes], losers_with, ())
    culprits = break_others | break_themselves | ({APP, *need_the_app} if breaks_a_node else set())
    assert choice.held.keys() == culprits and choice.moving == {APP, *nodes} - culprits
    assert losers_with.cache_info().misses <= 4 + len(break_others) * (3 + math.ceil(math.log2(count + 1)))


def test_an_expendable_node_is_given_up_only_if_its_present_version_breaks_too():
    def losers_with(moving):
        return (failing("node:a", "app-name"), *([failing("node:b", "code")] if "node:b" in moving else []))

    choice = largest([APP, "node:a", "node:b"], losers_with, ("node:a", "node:b"))
    assert choice.moving == {APP} and [part.id for part in choice.given_up] == ["node:a"]


def test_all_nodes_in_the_apps_way_are_named_at_once():
    def losers_with(moving):
        return (failing("node:old", "app-name"), failing("node:a", "app-name")) if APP in moving else ()

    choice = largest([APP, "node:a"], losers_with, ())
    assert choice.moving == {"node:a"} and [part.name for part in choice.held[APP]] == ["old", "a"]
