import subprocess
import sys

from tests.support.patches import checked_source

CODE = """
import socket
socket.socket(socket.AF_INET).close()
seams.forbidding_network.get()()
for family in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
    try:
        socket.socket(family).close()
        print(family.name)
    except OSError:
        pass
"""


def test_without_a_network_only_unix_sockets_can_be_made():
    assert subprocess.check_output([sys.executable, "-c", checked_source(CODE)], text=True) == "AF_UNIX\n"
