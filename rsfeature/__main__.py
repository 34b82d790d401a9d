from rsfeature.cli import main

main()
