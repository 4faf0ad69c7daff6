"""HeartGraph: from hospital records to calibrated risks."""

from engine.display import Displayed


def _notebook_html(shown: object) -> str:
    from engine.reporting.notebook import html_of

    return html_of(shown)


Displayed.renderer = _notebook_html
