from mwr.cli import main

main(prog_name="mwr")
