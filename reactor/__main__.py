from reactor.cli.main import main

main()
