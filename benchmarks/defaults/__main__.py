from benchmarks.defaults.measure import main

main()
