import subprocess
import sys

CODE = """
import socket
from sweeper.linux.seccomp import forbid_network
socket.socket(socket.AF_INET).close()
forbid_network()
for family in (socket.AF_UNIX, socket.AF_INET, socket.AF_INET6):
    try:
        socket.socket(family).close()
        print(family.name)
    except OSError:
        pass
"""


def test_without_a_network_only_unix_sockets_can_be_made():
    assert subprocess.check_output([sys.executable, "-c", CODE], text=True) == "AF_UNIX\n"
