from benchmarks.future.measure import main

main()
