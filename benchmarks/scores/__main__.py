from benchmarks.scores.measure import main

main()
