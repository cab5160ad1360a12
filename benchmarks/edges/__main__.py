from benchmarks.edges.measure import main

main()
