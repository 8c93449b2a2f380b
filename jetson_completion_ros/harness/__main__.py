"""`demo` and `benchmark` with the real node. `jetson-completion` hands over to this."""

from jetson_completion_core.commands import main

from . import LiveNode

raise SystemExit(main(harness=LiveNode()))
