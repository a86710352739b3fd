from tastemaker.cli.app import main

main()
