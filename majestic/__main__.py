from majestic.shell.cli import main

main(prog_name="majestic")
