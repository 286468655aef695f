"""`mrbot tune`: rules that fit the noise of sound runs."""
