from torchkeeper_window.main import main

main()
