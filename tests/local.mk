include tests/bench/local.mk
include tests/fuzz/local.mk

if HAVE_TESTS
include tests/unit/local.mk
include tests/system/local.mk
else
check-local:
	@echo "make check needs Criterion and libseccomp: run ./quickstart test" >&2; exit 1
endif
