"""Fetching the open MIMIC demos from PhysioNet, each file checked against the publisher's checksum."""

import tempfile
from pathlib import Path

import pooch

from engine.errors import DataError, SettingsError
from engine.hashing import sha256
from engine.sources.mimic import MIMIC

_TABLES = [*MIMIC.required, *MIMIC.optional]
_CHECKSUMS = "SHA256SUMS.txt"

DEMOS = {
    "mimic3-demo": ("https://physionet.org/files/mimiciii-demo/1.4/", [f"{name.upper()}.csv" for name in _TABLES]),
    "mimic4-demo": ("https://physionet.org/files/mimic-iv-demo/2.2/", [f"hosp/{name}.csv.gz" for name in _TABLES]),
}


def download(name: str, out: Path, base_url: str | None = None) -> None:
    """Put a demo's tables and licence in `out`. Files already there are kept, so a broken download can be resumed."""
    if name not in DEMOS:
        raise SettingsError(f"There is no demo named {name}. Choose {' or '.join(DEMOS)}.")
    published_url, tables = DEMOS[name]
    url = (base_url or published_url).rstrip("/")
    try:
        checksums = _checksums(url)
        if unlisted := [file for file in tables if file not in checksums]:
            raise DataError(f"{url}/{_CHECKSUMS} does not list {unlisted[0]}. Check that the address is {name}'s.")
        wanted = {file: checksums[file] for file in ["LICENSE.txt", *tables] if file in checksums}
        for file, checksum in wanted.items():
            if (out / file).exists() and sha256(out / file) != checksum:
                raise DataError(f"{out / file} exists and is not the demo's file. Move it, or choose another folder.")
        for file, checksum in wanted.items():
            _fetch(f"{url}/{file}", checksum, out / file)
    except OSError as error:  # network errors are among these
        raise DataError(
            f"{name} could not be downloaded from {url} ({type(error).__name__}). Check the connection and that "
            f"{out} can be written, then run the command again to resume."
        ) from None


def _checksums(url: str) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        listing = Path(folder) / _CHECKSUMS
        pooch.HTTPDownloader()(f"{url}/{_CHECKSUMS}", str(listing), None)
        lines = [line.split() for line in listing.read_text(encoding="utf-8", errors="replace").splitlines()]
    return {words[1]: words[0].lower() for words in lines if len(words) == 2}


def _fetch(url: str, checksum: str, target: Path) -> None:
    try:
        pooch.retrieve(url, f"sha256:{checksum}", fname=target.name, path=target.parent)
    except ValueError:
        raise DataError(f"{url} does not match its checksum and was discarded. Run the command again.") from None
