"""DRAS and IRLS: networks that pick the job to start, to reserve for, or to backfill."""
