"""The one batch engine. Start at `loop.py`; `docs/architecture.md` has the map."""
