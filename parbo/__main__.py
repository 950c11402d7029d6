from parbo.cli import main

main(prog_name="parbo")
