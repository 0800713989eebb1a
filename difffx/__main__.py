from difffx.cli.main import main

main()
