"""Every private name of sweeper that a test replaces or wraps, each named once. After a rename, mend it here.

A patch for `World.run` sees this module as `seams`. It is sent there as text, so it imports nothing from `tests`.
"""

import contextlib
import dataclasses
import itertools
import pkgutil


class Seam:
    """A function, method or constant, by the dotted name under which its users look it up."""

    def __init__(self, path):
        self.path = path

    def __repr__(self):
        """Gives the expression for the seam in a patch."""
        names = (f"seams.{name}" for name, value in globals().items() if value is self)
        return next(names, f"seams.Seam({self.path!r})")

    @property
    def place(self):
        """The owner and the name, as `setattr` takes them. Raises if there is no such name."""
        owner, _, name = self.path.rpartition(".")
        owner = pkgutil.resolve_name(owner)
        getattr(owner, name)
        return owner, name

    @property
    def module(self):
        return self.path.rpartition(".")[0]

    def get(self):
        return getattr(*self.place)

    def set(self, value):
        setattr(*self.place, value)

    def switch_off(self):
        self.set(lambda *_, **__: None)

    def around(self, wrapper):
        """Calls `wrapper(real, ...)` in place of the function."""
        real = self.get()
        self.set(lambda *arguments, **options: wrapper(real, *arguments, **options))

    def before(self, action, call=None):
        """Calls `action` with the function's arguments before each call, or before the one with that number.

        What it returns, such as an open file, lives until the call ends.
        """
        calls = itertools.count(1)

        def wrapper(real, *arguments, **options):
            _kept_open = action(*arguments) if call in (next(calls), None) else None
            return real(*arguments, **options)

        self.around(wrapper)

    def after(self, action, call=None):
        calls = itertools.count(1)

        def wrapper(real, *arguments, **options):
            result = real(*arguments, **options)
            if call in (next(calls), None):
                action(*arguments)
            return result

        self.around(wrapper)

    @contextlib.contextmanager
    def replaced(self, value):
        owner, name = self.place
        real = getattr(owner, name)
        setattr(owner, name, value)
        try:
            yield
        finally:
            setattr(owner, name, real)


class ForEachFile(Seam):
    """A method that takes many files. It is called for one at a time, so that a test can step in between."""

    def around(self, wrapper):
        def one_by_one(real, owner, directory, positions, *arguments, **options):
            unreached = (wrapper(real, owner, directory, [each], *arguments, **options) for each in positions)
            return next((each for each in unreached if each is not None), None)

        super().around(one_by_one)


def of(function):
    """Returns a seam as it is, or makes one of a name in the standard library, such as "os.unlink"."""
    return Seam(function) if isinstance(function, str) else function


# What patches read or forge in a plan. `acting` has the executor as its first argument.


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


# A run
planning = Seam("sweeper.pipeline.runner._plan")
planning_baseline = Seam("sweeper.pipeline.runner._plan_baseline")
making_plan = Seam("sweeper.pipeline.runner.make_plan")
run_clock = Seam("sweeper.pipeline.runner.time")
acting = Seam("sweeper.pipeline.executor.Executor.run")
telling = Seam("sweeper.pipeline.executor.Executor._tell")
most_batches = Seam("sweeper.pipeline.executor._MOST_BATCHES")
opening_records = Seam("sweeper.pipeline.run_records.RunRecords.open")
window_begun = Seam("sweeper.pipeline.run_records.RunRecords.begin")
window_ended = Seam("sweeper.pipeline.run_records.RunRecords.end")
batch_started = Seam("sweeper.pipeline.run_records.RunRecords.started")
batch_about_to_be_logged = Seam("sweeper.pipeline.run_records.RunRecords.about_to_log")
batch_logged = Seam("sweeper.pipeline.run_records.RunRecords.logged")
recovering = Seam("sweeper.pipeline.run_records.recover_journals")
recovering_one = Seam("sweeper.pipeline.recovery._Recovery.run")
recovery_reading_log = Seam("sweeper.pipeline.recovery.read_lines")
rechecking_ties = Seam("sweeper.pipeline.late_vetoes.TieWatch._recheck")
holds_while_acting = Seam("sweeper.pipeline.late_vetoes.read_holds")
timeout_clock = Seam("sweeper.pipeline.job.time")
least_grace_seconds = Seam("sweeper.pipeline.job._LEAST_GRACE_SECONDS")
seconds_until_shown = Seam("sweeper.pipeline.space.seconds_until_shown")
pending_space = Seam("sweeper.pipeline.space.space")
pending_space_clock = Seam("sweeper.pipeline.space.time")

# Planning
api_plan_options = Seam("sweeper._api.running.Options")
Batch = Seam("sweeper.core.batch.Batch")
selecting = Seam("sweeper.core.inventory.Inventory.select")
hold_on_path = Seam("sweeper.core.holds.Holds.on")
most_sort_keys = Seam("sweeper.core.items._MOST_KEYS")
splitting_into_series = Seam("sweeper.core.rules.judge._split_into_series")
newest_for_floor = Seam("sweeper.core.rules.floors._newest")
min_keep_check = Seam("sweeper.core.rules.floors._apply_min_keep")
huge_series = Seam("sweeper.core.doubts.evidence.HUGE")
doubts = Seam("sweeper.core.doubts.table.DOUBTS")
passing_gates = Seam("sweeper.planning.planner.pass_through")
tied_steps = Seam("sweeper.planning.stages.tied_steps")
hold_guard = Seam("sweeper.planning.planner.guard_for")
review_gate = Seam("sweeper.planning.gates.reviewed")
looking_at_other_policy = Seam("sweeper.planning.others.gate.look_at")
claims_of_other_policy = Seam("sweeper.planning.others.view.View.claims_on")
needed_by_other_policy = Seam("sweeper.planning.others.view.View.needed_by_the_rest")
excluded_by_other_policy = Seam("sweeper.planning.others.gate.OtherPolicies._excluded")
ties_of_other_policies = Seam("sweeper.planning.others.gate.OtherPolicies.ties")
reporting_conflict = Seam("sweeper.planning.others.gate.OtherPolicies._report")
is_narrower = Seam("sweeper.planning.others.view.is_narrower")
moving_whole_chains = Seam("sweeper.planning.gates._leaving_their_start")
gate_of_links = Seam("sweeper.planning.gates._links_to_other_roots")
keeping_ties = Seam("sweeper.core.decision._keep_dependents")
inspecting_before_expiry = Seam("sweeper.stores.files.actions.expire.BatchInspector")
keeping_ties_in_trash = Seam("sweeper.planning.trash_ties._needed")
unconfirmed_items = Seam("sweeper.core.confirmation.Confirmation.vetoes")
screening_for_approval = Seam("sweeper.planning.approval.UnapprovedEdit._screen")
sifting_steps = Seam("sweeper.planning.draft.Draft.sifted")
screening_after_clock_jump = Seam("sweeper.planning.clock_jump.UnapprovedJump._screen")
clock_boot_id = Seam("sweeper.planning.clock_jump.boot_id")
planned_space = Seam("sweeper.planning.free_space.space")
planned_device = Seam("sweeper.planning.free_space._device")
verifier = Seam("sweeper.verify.plan.find_violation")

# Guards and the host
item_guards = Seam("sweeper.guards.item_guards.GUARDS")
unsaved_check = Seam("sweeper.guards.unsaved.veto")
root_check = Seam("sweeper.guards.root.check")
max_delete_check = Seam("sweeper.guards.policy_guards.check_max_delete")
current_check = Seam("sweeper.guards.policy_guards.check_link")
tier_check = Seam("sweeper.guards.policy_guards.check_tier")
visibility_check = Seam("sweeper.guards.policy_guards.check_visibility")
reading_processes = Seam("sweeper.host.snapshot.read_holdings")
snapshot_asked = Seam("sweeper.host.snapshot.Host.snapshot")
snapshot_fresh_seconds = Seam("sweeper.host.snapshot._FRESH_SECONDS")
snapshot_expiry = Seam("sweeper.host.snapshot._expiry")
link_and_target = Seam("sweeper.host.snapshot.link_and_target")
root_limits = Seam("sweeper.host.snapshot.Host.root_limits")
mount_points = Seam("sweeper.host.snapshot.mount_points")
remote_mount_points = Seam("sweeper.linux.mounts.remote_mount_points")
needs_of_other_policies = Seam("sweeper.host.neighbours.Neighbours.needs_beneath")
active_fresh_seconds = Seam("sweeper.host.active_query.FRESH_SECONDS")
active_rest_factor = Seam("sweeper.host.active_query._REST_FACTOR")
active_clock = Seam("sweeper.host.active_query.time")

# Records and the config
appending_to_audit_log = Seam("sweeper.records.audit.AuditLog.append")
logging_counts = Seam("sweeper.records.run_log.RunLog.counts")
logging_outcome = Seam("sweeper.records.run_log.RunLog.outcome")
logging_footer = Seam("sweeper.records.run_log.RunLog.footer")
recording_run = Seam("sweeper.pipeline.runner.record_run")
updating_metrics = Seam("sweeper.records.metrics.update_metrics")
journal_boot_id = Seam("sweeper.records.journal.boot_id")
locking_paths = Seam("sweeper.records.locks.Locks.lock_paths")
reading_holds = Seam("sweeper.records.holds.store.read_holds")
hidden_holds = Seam("sweeper.records.holds.store._hidden_holds")
roots_state_dir = Seam("sweeper.records.holds.store.ROOTS_STATE_DIR")
placing_holds = Seam("sweeper.operations.holds.placing.place_holds")
hold_patience = Seam("sweeper.records.holds.changes.RUN_PATIENCE")
default_config_file = Seam("sweeper.config.locations.default_config_file")
edit_is_gentler = Seam("sweeper.config.edits._is_gentler")

# Linux
Holdings = Seam("sweeper.linux.processes.Holdings")
reading_sockets = Seam("sweeper.linux.processes._Reader.read_sockets")
in_first_pid_namespace = Seam("sweeper.linux.procfs.is_first_pid_namespace")
own_memory = Seam("sweeper.linux.procfs.own_memory")
openat2_number = Seam("sweeper.linux.lookup._SYS_OPENAT2")
statx = Seam("sweeper.linux.statuses._statx")
confining = Seam("sweeper.linux.landlock.confine")
landlock_version = Seam("sweeper.linux.landlock.version")
forbidding_network = Seam("sweeper.linux.seccomp.forbid_network")
entering_directory = Seam("sweeper.linux.cursor.Cursor.enter")
describing_directory = Seam("sweeper.linux.cursor.describe_directory")
directory_flags = Seam("sweeper.linux.cursor.DIRECTORY_FLAGS")
tree_statuses = Seam("sweeper.linux.tree.Statuses")
taking_turn = Seam("sweeper.linux.remove._wait_for")
throttle_clock = Seam("sweeper.linux.stopping.time")
copying = Seam("sweeper.linux.copying.copy")
writing_copy = Seam("sweeper.linux.copying.write_all")
removing_copied = Seam("sweeper.linux.copying.remove_copied")
requesting_lease = Seam("sweeper.linux.lease._request")
parsing_mounts = Seam("sweeper.linux.mounts.parse_mounts")
mount_table = Seam("sweeper.linux.mounts.mount_table")
dispatching = Seam("sweeper.linux.pool.Pool._dispatch")
waiting_for_disk = Seam("sweeper.linux.pool.is_waiting_for_disk")

# Files
walking = Seam("sweeper.stores.files.file_scan.walk")
largest_tree_alone = Seam("sweeper.stores.files.walk._LARGEST_TREE_ALONE")
holding_a_root = Seam("sweeper.stores.files.examine._holds_a_root")
walk_alone_seconds = Seam("sweeper.stores.files.walk._ALONE_SECONDS")
walk_task_seconds = Seam("sweeper.stores.files.walk._TASK_SECONDS")
files_per_listing = Seam("sweeper.stores.files.walk._FILES_PER_LISTING")
few_noted_names = Seam("sweeper.stores.files.index._FEW_NAMES")
racy_seconds = Seam("sweeper.stores.files.index._RACY_SECONDS")
reading_tree = Seam("sweeper.linux.tree.TreeReader.read")
writes_to = Seam("sweeper.stores.files.evidence.writes_to")
restoring_mtime = Seam("sweeper.stores.files.timestamps.set_mtime")
renaming_aside = Seam("sweeper.stores.files.tree_removal.rename_new")
removing_tree = Seam("sweeper.stores.files.tree_removal.remove_tree")
unlinking = ForEachFile("sweeper.stores.files.unlinking.Unlinker.unlink")
batch_seconds = Seam("sweeper.stores.files.unlinking.BATCH_SECONDS")
looking_at_links = Seam("sweeper.stores.files.opener.with_fresh_links")
can_rename_to_destination = Seam("sweeper.stores.files.copying.destination.Destination.can_rename_from")
compressed_form = Seam("sweeper.stores.files.actions.compress.Compress.form")
action_batches = Seam("sweeper.stores.files.copying.taking.CopyingAction.cut")
compressed_form = Seam("sweeper.stores.files.actions.compress.Compress.form")
action_renaming = Seam("sweeper.stores.files.copying.steps.rename")
action_removing_spent = Seam("sweeper.stores.files.copying.steps.Transfer.remove_spent")
action_checking_sources = Seam("sweeper.stores.files.copying.taking.Replacer._check_sources")
action_moving_family = Seam("sweeper.stores.files.copying.taking.Replacer.move_family")
action_finishing = Seam("sweeper.stores.files.copying.taking._Taker.finish")
setting_aside = Seam("sweeper.stores.files.actions.repair.rename_new")
trash_clock = Seam("sweeper.stores.files.actions.trash.time")
trash_last_look = Seam("sweeper.stores.files.actions.trash.Bin._replaced")

# Logs, git and buckets
log_opening = Seam("sweeper.stores.logs.rotation.open_file")
log_leasing = Seam("sweeper.stores.logs.rotation.take_lease")
log_copying_access = Seam("sweeper.stores.logs.rotation.copy_access")
log_writing = Seam("sweeper.stores.logs.rotation.write_all")
log_renaming = Seam("sweeper.stores.logs.rotation.rename_new")
log_setting_mtime = Seam("sweeper.stores.logs.rotation.set_mtime")
log_restoring_times = Seam("sweeper.stores.logs.rotation.restore_emptied_log")
lease_wait_seconds = Seam("sweeper.stores.logs.rotation._LEASE_WAIT_SECONDS")
log_journal_entry = Seam("sweeper.stores.logs.rotation.Rotate.describe")
git_change = Seam("sweeper.stores.git.git.Git.change")
git_timeout_seconds = Seam("sweeper.stores.git.git.TIMEOUT_SECONDS")
opening_bucket = Seam("sweeper.stores.s3.kind.open_bucket")
s3_tied_seconds = Seam("sweeper.stores.s3.removal._TIED_SECONDS")
s3_read_seconds = Seam("sweeper.stores.s3.client.READ_SECONDS")

# SQLite
sqlite_opening = Seam("sweeper.databases.sqlite.open_file")
sqlite_reading_values = Seam("sweeper.databases.sqlite.read_values")
sqlite_checking_stop = Seam("sweeper.databases.sqlite.Database.check_stop")
sqlite_heeding_stop = Seam("sweeper.databases.sqlite.Database.heed_stop")
sqlite_lock_seconds = Seam("sweeper.databases.sqlite.LOCK_SECONDS")
sqlite_query_seconds = Seam("sweeper.databases.sqlite.QUERY_SECONDS")
rows_per_listing = Seam("sweeper.stores.sql.listing.ROWS_PER_LISTING")
rows_in_a_walk = Seam("sweeper.stores.sql.walk.ROWS_IN_MEMORY")
sqlite_deleting = Seam("sweeper.stores.sql.sqlite.deletion.SqliteDeleter._delete_rows")
sqlite_transaction = Seam("sweeper.stores.sql.sqlite.deletion.SqliteDeleter._transact")
sqlite_overrun_factor = Seam("sweeper.stores.sql.sqlite.deletion._OVERRUN_FACTOR")
sqlite_turn_seconds = Seam("sweeper.stores.sql.sqlite.deletion.TURN_SECONDS")
sqlite_backing_up = Seam("sweeper.stores.sql.sqlite.maintenance.Backups.make")
sqlite_copying = Seam("sweeper.stores.sql.sqlite.maintenance.Backups._copy")
sqlite_copy_seconds = Seam("sweeper.stores.sql.sqlite.maintenance.COPY_SECONDS")
sqlite_pages_per_step = Seam("sweeper.stores.sql.sqlite.maintenance._PAGES_PER_STEP")
sqlite_pruning_backups = Seam("sweeper.stores.sql.actions.Maintenance._remove")
sqlite_vacuum = Seam("sweeper.stores.sql.sqlite.maintenance.vacuum")

# PostgreSQL
postgres_session_commit = Seam("sweeper.databases.postgres.PostgresSession.commit")
postgres_lock_seconds = Seam("sweeper.databases.postgres.LOCK_SECONDS")
postgres_grace_seconds = Seam("sweeper.databases.postgres.GRACE_SECONDS")
postgres_deleting = Seam("sweeper.stores.sql.postgres.deletion.PostgresDeleter.delete")
postgres_beginning = Seam("sweeper.stores.sql.postgres.deletion.PostgresDeleter._begin")
postgres_committing = Seam("sweeper.stores.sql.postgres.deletion.PostgresDeleter._commit")
postgres_delete_statement = Seam("sweeper.stores.sql.postgres.deletion.PostgresDeleter._delete")
postgres_overrun_seconds = Seam("sweeper.stores.sql.postgres.deletion.OVERRUN_SECONDS")
postgres_row_lock_seconds = Seam("sweeper.stores.sql.postgres.deletion.ROW_LOCK_SECONDS")
postgres_most_lock_waits = Seam("sweeper.stores.sql.postgres.deletion.MOST_LOCK_WAITS")
postgres_brief_seconds = Seam("sweeper.stores.sql.postgres.deletion._BRIEF_SECONDS")
postgres_counting_effects = Seam("sweeper.stores.sql.postgres.effects.activity")

# Commands
preparing_process = Seam("sweeper._startup.prepare")
leaving_process = Seam("sweeper._startup.leave")
PURE_CACHES = ("sweeper.config.", "sweeper.core.", "sweeper.records.state_file")
"""What these modules cache depends on nothing outside, so it may outlive a command."""
alert_patience_seconds = Seam("sweeper.alerts.sending._PATIENCE_SECONDS")
delivering_alert = Seam("sweeper.alerts.sending.deliver")
delayed_start_clock = Seam("sweeper.arming.state.time")
log_most_waiting = Seam("sweeper.commands.log.runs._MOST_WAITING")
status_seconds_for_sizes = Seam("sweeper.commands.status.host._SECONDS_FOR_ALL")
top_task_seconds = Seam("sweeper.usage.walk._TASK_SECONDS")
top_chunk = Seam("sweeper.usage.walk._CHUNK")
restoring_policy = Seam("sweeper.operations.trash.restoration._restore_policy")
making_step = Seam("sweeper.operations.trash.locking.Step")
restoring_what_is_needed = Seam("sweeper.operations.trash.restoration.needed_by")
restoring_step = Seam("sweeper.operations.trash.restoration._perform")
restore_most_entries = Seam("sweeper.operations.trash.steps._MOST_ENTRIES")
restore_gap_check = Seam("sweeper.operations.trash.restoration.find_gap")
restore_obstacle = Seam("sweeper.operations.trash.steps._obstacle")
restore_groups = Seam("sweeper.operations.trash.steps._groups")
repair_directories = Seam("sweeper.operations.repair._directories_named_as_files")
repair_journals = Seam("sweeper.operations.repair.damaged_journals")
repair_batches = Seam("sweeper.operations.repair.damaged_batches")
repair_policy_key = Seam("sweeper.operations.repair.policy_key")
repair_reading_holds = Seam("sweeper.operations.repair.read_holds")
repair_is_held = Seam("sweeper.operations.repair.Repairs._is_held")
HoldsError = Seam("sweeper.records.holds.store.HoldsError")
hold_target_is_missing = Seam("sweeper.operations.holds.placing._is_missing")
former_paths_in_saved_plan = Seam("sweeper.commands.apply._former_paths")
reserved_blocks = Seam("sweeper.linux.mounts._reserved_blocks")
archive_cpu_seconds = Seam("sweeper.commands.init.chains._MOST_CPU_SECONDS")
confirming_purge = Seam("sweeper.commands.purge.asking.Purge._confirm")
armed_state = Seam("sweeper.commands.status.host.armed_state")
armed_files = Seam("sweeper.arming.files.own_files")
tmpfiles_directories = Seam("sweeper.importing.tmpfiles.HOST_DIRECTORIES")
progress_after_seconds = Seam("sweeper.terminal.progress._LONG_SECONDS")
progress_frame_seconds = Seam("sweeper.terminal.progress._FRAME_SECONDS")
stream_stall_seconds = Seam("sweeper.terminal.stream._STALL_SECONDS")

# The daemon
free_space_poll_seconds = Seam("sweeper.daemon.watches.POLL_SECONDS")
config_settling_seconds = Seam("sweeper.daemon.watches._SETTLING_SECONDS")
most_unanswered_probes = Seam("sweeper.daemon.service._MOST_UNANSWERED_PROBES")
stop_patience_seconds = Seam("sweeper.daemon.service._STOP_PATIENCE_SECONDS")
next_start = Seam("sweeper.daemon.scheduler.next_start")
young_run_seconds = Seam("sweeper.daemon.runs._YOUNG_SECONDS")
daemon_task = Seam("sweeper.daemon.runs.Task")
task_file = Seam("sweeper.daemon.task.__file__")
sandbox_mount_table = Seam("sweeper.daemon.sandbox_watch._SANDBOX_TABLE")
host_mount_table = Seam("sweeper.daemon.sandbox_watch._HOST_TABLE")
