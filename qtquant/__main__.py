from qtquant.cli import main

main()
