"""Start the dashboard with `streamlit run dashboard/Home.py`. Every page, however it is reached, runs through here."""

import sys
from pathlib import Path

if (root := str(Path(__file__).resolve().parents[1])) not in sys.path:
    sys.path.insert(0, root)  # Streamlit adds only the script's own folder

from dashboard.shell import run

run()
