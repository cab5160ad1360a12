from benchmarks.attributes.measure import main

main()
