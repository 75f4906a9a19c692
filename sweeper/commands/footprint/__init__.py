"""`sweeper footprint`."""

import click

from sweeper.cli.options import Shared, print_json, shared_options
from sweeper.errors import UsageError

_EXAMPLES = """\b
Examples:
  sweeper footprint
  sweeper footprint --no-record | sort -n
  sweeper footprint --quiet --output /var/tmp/footprint.json
"""


@click.command(epilog=_EXAMPLES)
@click.option("--output", metavar="FILE", help="Also write the report to this file, as JSON.")
@click.option("--no-record", is_flag=True, help="Do not add this measurement to the stored findings and trend.")
@shared_options
def footprint(shared: Shared, output: str | None, no_record: bool) -> int:
    """Show what takes the disk space, and what is prunable.

    Never changes what it measures. Piped, each row is bytes, size and label, separated by tabs,
    with TOTAL last. Exits 1 if something could not be measured.
    """
    from sweeper.cli.viewing import Viewing
    from sweeper.commands.footprint import view
    from sweeper.commands.footprint.measurement import Measurement
    from sweeper.views.plan_json import summary_as_dict

    if output == "":
        raise UsageError("--output is empty; name a file")
    viewing = Viewing(shared)
    measurement = Measurement(viewing)
    if output:
        view.refuse_to_replace_data(output, viewing.config, measurement)
    state, warnings = measurement.update_state(record=not no_record and shared.now is None)
    code = int(bool(measurement.problems))
    policies = {each.name: summary_as_dict(each) for each in measurement.previews}
    document = viewing.document(code, policies, **measurement.as_dict(), **state.as_dict(), warnings=warnings)
    if shared.as_json:
        print_json(document)
    else:
        view.show_result(measurement, state, warnings, shared.quiet)
    if output:
        view.write_report(output, document)
    return code
