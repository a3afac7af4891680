"""Learned batch schedulers."""
