"""A report from files on disk, with no GitLab."""
