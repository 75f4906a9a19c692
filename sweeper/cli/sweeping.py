"""Runs the engine for a command: signals, standard output, and what standard error should add."""

import contextlib
import os
import sys
from collections.abc import Iterable, Iterator
from dataclasses import replace

from sweeper.cli import diagnostics
from sweeper.cli.options import Shared, print_json
from sweeper.config.model import STDOUT_ONLY, Config
from sweeper.errors import SweeperError, cause
from sweeper.host.snapshot import Host
from sweeper.pipeline.runner import Options, sweep
from sweeper.records.result import Report
from sweeper.terminal.stream import Stream


def run_sweep(
    config: Config,
    names: Iterable[str],
    options: Options,
    shared: Shared,
    descriptor: int = 1,
    host: Host | None = None,
) -> Report:
    """Runs the policies. Log lines go to `descriptor`, unless the command will print JSON."""
    expendable, stream = _is_expendable(config, options), _stream(config, options, shared, descriptor)
    with _printing_to(stream, options, shared, descriptor) as watched:
        report = sweep(config, names, watched, host)
    if not _is_standard_error(descriptor):
        for name, result in report.policies.items():
            for error in result.errors:
                diagnostics.complain(f"{name}: {error}")
        if expendable and (stream.dropped or stream.failure):
            diagnostics.remark(f"standard output missed some lines; {config.settings.audit_log} has them all")
    if options.is_recorded and config.has_alerts:
        from sweeper.alerts.sending import alert_after_run

        diagnostics.warn(*alert_after_run(config, config_is_fresh=options.config_is_fresh))
    if stream.failure and not expendable and not isinstance(stream.failure, BrokenPipeError):
        raise SweeperError(f"cannot write to standard output: {cause(stream.failure)}")
    return report


def printing(config: Config, shared: Shared, execute: bool) -> contextlib.AbstractContextManager[Options]:
    """Yields the options for a job other than a sweep. It prints the log's lines, and a signal stops it."""
    options = Options(execute=execute)
    return _printing_to(_stream(config, options, shared, 1), options, shared, 1)


@contextlib.contextmanager
def _printing_to(stream: Stream, options: Options, shared: Shared, descriptor: int) -> Iterator[Options]:
    options = replace(options, now=shared.now, keep_events=shared.as_json, output=None if shared.as_json else stream)
    with options.stop.on_signals(), showing_progress(options, shared, descriptor) as watched:
        yield watched


def _stream(config: Config, options: Options, shared: Shared, descriptor: int) -> Stream:
    return Stream(options.stop, quiet=shared.quiet, expendable=_is_expendable(config, options), descriptor=descriptor)


def _is_expendable(config: Config, options: Options) -> bool:
    """Whether the audit log has all that is printed."""
    return options.execute and config.settings.audit_log != STDOUT_ONLY


def print_report(report: Report, shared: Shared) -> None:
    """Prints the JSON. Without --json, ends a dry run with a plain sentence, if a person is watching."""
    if shared.as_json:
        print_json(report.as_dict())
    if report.execute or not report.policies or shared.as_json or shared.quiet or not os.isatty(1):
        return
    from sweeper.terminal.screen import Screen
    from sweeper.views.wording import dry_run_in_words

    screen = Screen(sys.stdout)
    screen.heading(dry_run_in_words(report, can_execute=shared.now is None))
    screen.flush()


@contextlib.contextmanager
def showing_progress(options: Options, shared: Shared, descriptor: int = 1) -> Iterator[Options]:
    """Yields the options with a progress bar, if a person is watching. It is gone when the block ends."""
    if not shared.quiet and os.isatty(2):
        from sweeper.terminal.progress import Bar, BelowBar, may_draw

        if may_draw(descriptor):
            bar = Bar()
            try:
                yield replace(options, progress=bar.update, output=options.output and BelowBar(options.output, bar))
            finally:
                bar.clear()
            return
    yield options


def _is_standard_error(descriptor: int) -> bool:
    with contextlib.suppress(OSError):
        return os.path.sameopenfile(descriptor, 2)
    return False
