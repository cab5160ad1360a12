from benchmarks.whole.measure import main

main()
