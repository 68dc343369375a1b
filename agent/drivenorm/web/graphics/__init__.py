"""Charts, maps and time lines, which the templates put on a page."""
