"""The command line: a thin module a command. Nothing else in bide prints."""
