from treehold._cli.main import main

main()
