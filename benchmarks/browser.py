"""A real server and a real browser, for the dashboard's benchmark, screenshots and tests."""

import os
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from playwright.sync_api import Browser, sync_playwright

ROOT = Path(__file__).parents[1]
SCRIPT = ROOT / "dashboard" / "Home.py"
PATIENCE = 120
"""Seconds that a server may take to start."""
FINISHED = """() => document.querySelector('[data-testid=stApp]')?.dataset.testScriptState == 'notRunning'
    && document.querySelector('[data-testid=stMain] :is(h1, [data-testid=stAlert], button)')
    && !document.querySelector('[data-stale=true], [data-testid=stSkeleton]')
    && [...document.querySelectorAll('[data-testid=stPlotlyChart]')].every(c => c.querySelector('.main-svg'))"""
"""Whether the script has run and its charts are drawn, for `wait_for_function`."""


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as free:
        return int(free.getsockname()[1])


@contextmanager
def listening(process: subprocess.Popen[bytes], port: int) -> Iterator[str]:
    """Wait for a server to listen on a loopback port, give its address, and end it afterwards."""
    deadline = time.monotonic() + PATIENCE
    try:
        while True:
            if process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError("The server stopped, or never listened.")
            with socket.socket() as probe:
                if not probe.connect_ex(("127.0.0.1", port)):
                    break
            time.sleep(0.02)
        yield f"http://127.0.0.1:{port}"
    finally:
        process.kill()
        process.wait()


def serving(studies: Path, script: Path = SCRIPT) -> AbstractContextManager[str]:
    """Run `streamlit run` on a free loopback port, and give its address."""
    port = free_port()
    flags = ["--server.address=127.0.0.1", f"--server.port={port}", "--server.headless=true"]
    command = [sys.executable, "-m", "streamlit", "run", str(script), *flags, "--browser.gatherUsageStats=false"]
    environment = {**os.environ, "HEARTGRAPH_STUDIES": str(studies)}
    return listening(subprocess.Popen(command, env=environment, stdout=subprocess.DEVNULL), port)


@contextmanager
def chromium() -> Iterator[Browser]:
    """The system's Chromium. It resolves no names, so even a request that nothing intercepts stays on this machine."""
    offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE localhost"
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline])
        yield browser
        browser.close()
