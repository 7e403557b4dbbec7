from majestic.cli import main

main(prog_name="majestic")
