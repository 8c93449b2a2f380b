"""Messages in, published depth out. The node, replay, the demo and the benchmark all drive this."""
