"""The numbers of one run against those of its golden."""
