"""Running tasks in other processes, here or on a cluster, and outliving their deaths."""
