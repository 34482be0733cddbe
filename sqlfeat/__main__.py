from sqlfeat.cli import main

main()
