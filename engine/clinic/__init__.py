"""The arithmetic behind the clinicians' pages. It needs no model, so it never imports torch."""
