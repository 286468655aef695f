"""Results from two files or two trees, with no GitLab."""
