"""What the bot does when it wakes: it visits a pipeline or a merge request."""
