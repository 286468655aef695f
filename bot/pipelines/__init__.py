"""From pipelines to a report: find them, survey their jobs, and read the results."""
