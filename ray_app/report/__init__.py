"""One self-contained HTML page per study, and its figures."""
