"""What patches read or forge in a plan. `acting` has the executor as its first argument."""

import dataclasses

from tests.support.seams.names import making_plan, making_step, passing_gates, selecting, tied_steps


def plan_of(executor):
    return executor._plan


def count_batches(executor):
    return sum(len(stage.steps) for stage in plan_of(executor).stages)


def first_archive(executor):
    return plan_of(executor).extra_steps[0].archive


def forge_first_name(executor, name):
    plan_of(executor).roots[0].inventory.listings[0].packed_names = name


def request_stop(executor):
    executor._stop.request()


def also_delete(endings):
    """Makes the plan take the items with these endings, whatever the rules and guards say."""

    def taking_more(root):
        pairs = zip(root.inventory.targets(), root.delete_mask, strict=True)
        mask = bytes(goes or target.endswith(endings) for target, goes in pairs)
        return dataclasses.replace(root, decision=dataclasses.replace(root.decision, delete_mask=mask))

    def pass_through(real, *arguments):
        draft = real(*arguments)
        return dataclasses.replace(draft, plan=draft.plan.with_roots(map(taking_more, draft.plan.roots)))

    passing_gates.around(pass_through)


def change_stages_after_verifying():
    def backwards(real, *arguments, **options):
        plan = real(*arguments, **options)
        return dataclasses.replace(plan, stages=plan.stages[::-1])

    making_plan.around(backwards)


def delete_while_repairing():
    """Makes a plan that should only set a batch aside have the verb of a deletion."""
    making_step.around(lambda real, root, batch: real(root, dataclasses.replace(batch, verb=type(batch.verb).DELETE)))


def batch_all_items():
    """Makes the batches take items that the plan keeps."""
    selecting.around(lambda real, inventory, mask: real(inventory, bytes([1]) * len(mask)))


def reverse_tied_steps():
    def backwards(real, *arguments):
        return [step._replace(batch=step.batch.part(step.batch.positions[::-1])) for step in real(*arguments)]

    tied_steps.around(backwards)


def spoil_tied_steps(how):
    """Makes each batch of sets and chains lose its "ties", or its "first" entry."""

    def spoilt(batch):
        return dataclasses.replace(batch, ties={}) if how == "ties" else batch.part(batch.positions[1:])

    tied_steps.around(lambda real, *arguments: [step._replace(batch=spoilt(step.batch)) for step in real(*arguments)])
