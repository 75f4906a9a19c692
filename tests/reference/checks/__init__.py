"""The checks that a case must pass. Each takes a draft, and returns how many cases it has planned from it.

Only two use the model. The others compare sweeper with itself, since a model can copy a mistake.
"""

from tests.reference.checks.additions import only_real_items_count, protecting_takes_nothing_more
from tests.reference.checks.agreement import agrees_with_the_model
from tests.reference.checks.buckets import buckets_agree_with_the_model
from tests.reference.checks.edits import gentle_edits_take_nothing_more
from tests.reference.checks.executions import own_work_renews_nothing, policies_respect_each_other

__all__ = [
    "SIZES",
    "agrees_with_the_model",
    "buckets_agree_with_the_model",
    "gentle_edits_take_nothing_more",
    "only_real_items_count",
    "own_work_renews_nothing",
    "policies_respect_each_other",
    "protecting_takes_nothing_more",
]

SIZES = {
    agrees_with_the_model: (480, 0.3),
    buckets_agree_with_the_model: (240, 0),
    only_real_items_count: (120, 0.2),
    protecting_takes_nothing_more: (240, 0.2),
    gentle_edits_take_nothing_more: (100, 0.1),
    own_work_renews_nothing: (20, 0.8),
    policies_respect_each_other: (20, 1),
}
"""For each check, its cases in the short run, and the chance of a second policy."""
