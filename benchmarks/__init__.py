"""Speed, memory and accuracy, beside the peers. `make bench` runs it; `docs/benchmarks.md` has the method."""
