from drivenorm.cli import main

main()
