from octree_cli.cli.main import main

main()
