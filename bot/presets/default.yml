# No suites and no rules: each metric's name picks its rule.
#
#   losses                 no shift, and each step within 5%, either way
#   num-zeros              each step within 20%, either way
#   memory                 lower is better; the peak within 5%
#   times and throughputs  the median from step 5 on within 10%; gated if nothing else is
#   accuracy and rewards   higher is better; each step within 5%
#   any other              each step within 5%, either way
#
# Any number that has doubled or halved fails.
version: 1
