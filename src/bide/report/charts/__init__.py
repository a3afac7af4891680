"""Charts, as Altair specs. Altair takes a second to import, so import these only to draw."""
