"""The energy, cost and CO2 of each scenario. See `docs/whatif.md`."""
