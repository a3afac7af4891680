"""Limits on input, far above real use. Within them the engine's integers cannot overflow."""

MAX_ROWS = 100_000_000
MAX_TIME = 10**11  # over 3,000 years, and less than an epoch time in milliseconds
MAX_PROCS = 10**9

# No log spans 15 years before its first job, so such a time counts from 1970.
EPOCH_TIMES_FROM = 500_000_000
