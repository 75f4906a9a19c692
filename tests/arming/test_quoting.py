import re
import subprocess

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sweeper.arming.render import cron_command, unit_command
from sweeper.errors import UsageError


@settings(max_examples=60)
@given(st.lists(st.text("a %\\'\"$`;#*é", max_size=6), min_size=1, max_size=4))
def test_any_printable_word_survives_cron_and_the_shell(words):
    line = cron_command(["printf", "%s\\0", *words])
    # Cron ends the command at a bare %, and some crons halve a doubled backslash.
    assert not re.search(r"(?<!\\)%|\\\\", line)
    printed = subprocess.run(["sh", "-c", line.replace("\\%", "%")], capture_output=True, text=True, check=True)
    assert printed.stdout.split("\0")[:-1] == words


@pytest.mark.parametrize("quote", [cron_command, unit_command])
@pytest.mark.parametrize("word", ["a\nb", "a\rb", "a\udcd6", "a\u2028b"])
def test_what_could_start_another_line_is_refused(quote, word):
    with pytest.raises(UsageError, match="cannot be armed"):
        quote(["/bin/true", word])
