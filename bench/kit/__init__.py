"""What the benchmarks and the end-to-end tests share: daemons, inputs and the stock tools."""
