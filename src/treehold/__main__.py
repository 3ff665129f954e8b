from treehold._cli.entry import main

main()
