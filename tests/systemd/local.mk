EXTRA_PROGRAMS += tests/systemd/hang-thread
tests_systemd_hang_thread_SOURCES = tests/systemd/hang-thread.c
CLEANFILES += tests/systemd/hang-thread
EXTRA_DIST += tests/systemd/checks tests/systemd/checks.service \
	tests/systemd/helpers.sh tests/systemd/offload-checks tests/systemd/run

# Needs root, on Debian 12 for amd64.
check-systemd: deb tests/systemd/hang-thread
	$(srcdir)/tests/systemd/run culvert_$(VERSION)_amd64.deb tests/systemd/hang-thread
.PHONY: check-systemd
