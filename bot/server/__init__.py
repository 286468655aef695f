"""A webhook becomes a queued task, which leads to the same visit that `mrbot poll` makes."""
