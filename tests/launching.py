"""Run `heartgraph serve` as a user would, and read a page from it without a browser."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

from streamlit.proto.BackMsg_pb2 import BackMsg
from streamlit.proto.ForwardMsg_pb2 import ForwardMsg
from websockets.sync.client import connect

from benchmarks.browser import ROOT, listening

# The command, with any use of an address but 127.0.0.1 stopped before it happens and noted in the working directory.
FENCED = """
import sys

def fence(event, args):
    if event in ("socket.bind", "socket.connect", "socket.getaddrinfo"):
        host = args[0] if event == "socket.getaddrinfo" else args[1][0]
        if host not in ("127.0.0.1", "::1"):  # urllib3 binds ::1 on import, to see whether there is IPv6
            with open("outside.txt", "a") as file:
                print(event, host, file=file)
            raise OSError("outside")

sys.addaudithook(fence)
from engine.cli import main
main()
"""


@contextmanager
def launched(folder, *arguments, port, python=(sys.executable,), **variables):
    """Serve from `folder`, which is also the home folder, and fail if the server turned to any outside address."""
    variables = {"HOME": str(folder), "PYTHONPATH": str(ROOT), "STREAMLIT_SERVER_HEADLESS": "true"} | variables
    command = [*python, "-c", FENCED, "serve", *arguments, "--port", str(port)]
    with listening(subprocess.Popen(command, cwd=folder, env=os.environ | variables), port) as address:
        yield address
    assert not (noted := folder / "outside.txt").exists(), noted.read_text()


def first_page(port, host="127.0.0.1", link=None, **options):
    """Everything that the server on `port` sends to draw its first page. `host` is only what the request calls it."""
    link = link or socket.create_connection(("127.0.0.1", port))
    with connect(f"ws://{host}:{port}/_stcore/stream", sock=link, proxy=None, max_size=None, **options) as stream:
        stream.send(BackMsg(rerun_script={}).SerializeToString())
        sent = [ForwardMsg.FromString(stream.recv(60))]
        while not sent[-1].HasField("script_finished"):
            sent.append(ForwardMsg.FromString(stream.recv(60)))
    assert any(message.HasField("new_session") for message in sent), "A browser would wait for ever."
    return "".join(map(str, sent))
