from oncolatent.cli import main

main()
