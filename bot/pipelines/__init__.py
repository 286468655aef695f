"""From pipelines to a report: find them, listing their jobs, and read the results."""
