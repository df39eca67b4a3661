from hypothesis import given
from hypothesis import strategies as st

from torchkeeper.repair.restore_points.smallest_set import MOST_TRIALS, Tried, search


def searched(changed, guilty, suspects):
    trials = []

    def try_out(choice):
        trials.append(choice)
        return Tried(guilty - choice, frozenset())

    return search(suspects, [changed], lambda names: names, try_out), trials


@given(st.data(), st.frozensets(st.integers().map(str), min_size=1, max_size=60))
def test_the_choice_mends_all_within_the_budget_and_is_least_where_few_changed(data, changed):
    among = st.sampled_from(sorted(changed))
    guilty, suspects = data.draw(st.frozensets(among, min_size=1, max_size=3)), data.draw(st.frozensets(among))
    choice, trials = searched(changed, guilty, suspects)
    assert guilty <= choice <= changed
    assert len(set(trials)) == len(trials) <= MOST_TRIALS
    assert choice == guilty or (len(changed) > 8 and len(guilty) > 1)


def test_a_right_first_guess_takes_one_trial():
    hub = frozenset({"hub"})
    assert searched(hub | {"numpy", "cv2"}, hub, hub) == (hub, [hub])
