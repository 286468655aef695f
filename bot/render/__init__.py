"""Turn a report into markdown, terminal text, JSON, JUnit, HTML and plots."""
