include tests/bench/local.mk
include tests/container/local.mk
include tests/fuzz/local.mk
include tests/install/local.mk
include tests/page/local.mk
include tests/systemd/local.mk

EXTRA_DIST += tests/coverage tests/support/script.sh
CLEAN_FOLDERS += coverage
coverage: dist
	$(srcdir)/tests/coverage $(distdir).tar.gz
.PHONY: coverage

if HAVE_TESTS
include tests/unit/local.mk
include tests/system/local.mk
include tests/faults/local.mk
include tests/release/local.mk
else
check-local:
	@echo "make check needs Criterion and libseccomp: run ./quickstart test" >&2; exit 1
endif

# The relay's model test for half an hour, on sockets and offloaded, watching memory and descriptors.
SOAK_SECONDS ?= 1800
.PHONY: soak
soak: all tests/system-tests
	SOAK_SECONDS=$(SOAK_SECONDS) tests/system-tests --jobs 2 --filter 'model/soak*'
