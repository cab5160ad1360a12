from benchmarks.links.measure import main

main()
