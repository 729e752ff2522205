# make bench [BENCH='rtt-64x64 --rounds 3']; README.md here explains, as does BENCH=--help.
bench_load = tests/bench/bench-client tests/bench/bench-server tests/bench/bench-certificates
EXTRA_PROGRAMS += $(bench_load)
CLEANFILES += $(bench_load)

bench_shared = \
	tests/bench/load/plan.c tests/bench/load/plan.h \
	tests/bench/load/preamble.c tests/bench/load/preamble.h \
	tests/bench/load/stream.c tests/bench/load/stream.h \
	tests/bench/load/tls.c tests/bench/load/tls.h
tests_bench_bench_client_SOURCES = $(bench_shared) tests/bench/load/client.c \
	tests/bench/load/tally.c tests/bench/load/tally.h
tests_bench_bench_server_SOURCES = $(bench_shared) tests/bench/load/server.c
tests_bench_bench_certificates_SOURCES = tests/bench/load/certificates.c
tests_bench_bench_client_LDADD = $(DAEMON_LIBS)
tests_bench_bench_server_LDADD = $(DAEMON_LIBS)
tests_bench_bench_certificates_LDADD = $(DAEMON_LIBS)

EXTRA_DIST += tests/bench/README.md tests/bench/driver tests/bench/peers \
	$(wildcard $(srcdir)/tests/bench/*.svg)

bench_driver = python3 -B $(srcdir)/tests/bench/driver --build .

.PHONY: bench bench-publish bench-switchover check-bench
bench: $(bin_PROGRAMS) $(sbin_PROGRAMS) $(bench_load)
	@$(bench_driver) $(BENCH)

bench-publish: $(bin_PROGRAMS) $(sbin_PROGRAMS) $(bench_load)
	@$(bench_driver) --publish $(BENCH)

bench-switchover: $(sbin_PROGRAMS)
	@python3 -B $(srcdir)/tests/bench/driver/switchover.py src/culvertd $(BENCH)

check-bench: $(bench_load)
	BENCH_PROGRAMS=$(abs_builddir)/tests/bench python3 -B -m unittest discover \
		-s $(srcdir)/tests/bench/driver
