"""Published networks over one vector a stay. docs/reference/rivals.md lists where each departs from its paper."""
