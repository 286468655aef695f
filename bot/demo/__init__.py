"""This holds `mrbot demo`, and the one fake GitLab that the tests and benchmarks use too."""
