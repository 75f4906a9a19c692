import pytest

from sweeper.config.load import load_config
from sweeper.core.decision import Reason
from sweeper.views.wording import age_in_words, duration_in_words, reason_in_words


def test_every_reason_has_words_of_its_own(world):
    chains = 'chain_start = "*full*"\nkeep_chains = 2\n'
    world.policy(chains + 'max_age = "7d"\nmin_age = "1h"\nkeep_last = 5\nkeep_first = 2\nmax_count = 9')
    policy = load_config(str(world.config_file)).policies["p"]
    words = [reason_in_words(reason, policy) for reason in Reason if reason is not Reason.DISCARDED]
    assert len(set(words)) == len(words)
    assert all(" " in each and "None" not in each for each in words)


@pytest.mark.parametrize(
    ("seconds", "words"), [(129600, "36 hours"), (172800, "48 hours"), (604800, "7 days"), (5400, "90 minutes")]
)
def test_a_rule_is_never_rounded(seconds, words):
    assert duration_in_words(seconds) == words


@pytest.mark.parametrize(
    ("age", "words"),
    [(659, "10 minutes old"), (7200, "2 hours old"), (5.9 * 86400, "5 days old"), (-60, "1 minute ahead")],
)
def test_ages_are_rounded_down(age, words):
    assert age_in_words(1e9 - age, 1e9) == words
