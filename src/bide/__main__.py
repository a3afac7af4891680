from bide.cli.main import run

run()
