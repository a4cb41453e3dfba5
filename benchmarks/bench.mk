.PHONY: bench bench-packing bench-targets bench-replay

BENCH_PARTS ?= engine updates snapshot evictions webhook contention start take-over heavy race large lifelike
# etcd in memory where there is such a folder: the disk is not what is measured.
BENCH := $(if $(wildcard /dev/shm),TMPDIR=/dev/shm) $(BIN)/python -m benchmarks

bench: $(DEV_INSTALLED) ## Measure against kube-scheduler and draw the chart (hours; see BENCH_PARTS and BENCH_FLAGS)
	set -e; for part in $(BENCH_PARTS); do $(BENCH) $$part $(BENCH_FLAGS); done
	$(BENCH) report

bench-packing: $(DEV_INSTALLED) ## Compare capacity spare and --make-room with an integer program; TRACES=FOLDER SEEDS=FIRST:END
	$(BIN)/python -m benchmarks.packing $(TRACES) $(subst :, ,$(or $(SEEDS),100:120)) $(BENCH_FLAGS)

bench-targets: $(DEV_INSTALLED) ## Measure only what has a speed target, at smaller sizes (about 40 minutes)
	$(BENCH) targets $(BENCH_FLAGS)

bench-replay: $(DEV_INSTALLED) ## Measure how long GPU jobs wait, on the trace in the file TRACE (about 25 minutes)
	$(BENCH).replay $(TRACE) $(BENCH_FLAGS)
