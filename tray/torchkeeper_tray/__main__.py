from torchkeeper_tray.main import main

main()
