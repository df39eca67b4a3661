from torchkeeper.cli.main import main

main()
