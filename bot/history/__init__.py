"""`mrbot history`: how goldens changed over the local git history."""
