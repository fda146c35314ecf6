from autoctr.cli import main

main()
