"""What mrbot writes on a merge request: the one comment, and the commit status."""
