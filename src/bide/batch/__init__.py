"""Rigid jobs on a shared machine."""
