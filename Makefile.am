# One non-recursive build. Each folder lists its own files in a local.mk.

ARFLAGS = cr
AM_CPPFLAGS = -D_GNU_SOURCE -I$(top_srcdir)/src -DSYSCONFDIR='"$(sysconfdir)"' \
	$(JANSSON_CFLAGS) $(DAEMON_CFLAGS) $(URING_CFLAGS) $(BPF_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -Wall -Wextra -Wshadow -Wformat=2 -Wundef -Wvla -Wwrite-strings \
	-Wstrict-prototypes -Wmissing-prototypes -Wold-style-definition -Wcast-qual $(WERROR)

# The programs and the tests all link this library.
noinst_LIBRARIES = src/libculvert.a
src_libculvert_a_SOURCES =
CULVERT_DEPENDENCY_LIBS = $(JANSSON_LIBS) $(DAEMON_LIBS) $(URING_LIBS) $(BPF_LIBS) -lm
CULVERT_LIBS = src/libculvert.a $(CULVERT_DEPENDENCY_LIBS)

bin_PROGRAMS =
sbin_PROGRAMS =
check_PROGRAMS =
EXTRA_PROGRAMS =
TESTS =
CLEANFILES =
CLEAN_FOLDERS =
EXTRA_DIST = LICENSE autogen.sh src/README.md quickstart

include src/base/local.mk
include src/loop/local.mk
include src/config/local.mk
include src/wire/local.mk
include src/net/local.mk
include src/tls/local.mk
include src/offload/local.mk
include src/pool/local.mk
include src/connection/local.mk
include src/handler/local.mk
include src/listen/local.mk
include src/service/local.mk
include src/control/local.mk
include src/upgrade/local.mk
include src/daemon/local.mk
include src/ctl/local.mk
include man/local.mk
include packaging/local.mk
include tests/local.mk

# The version reaches the code as a flag, which make does not track.
$(src_libculvert_a_OBJECTS) $(src_culvertd_OBJECTS) $(src_culvertctl_OBJECTS): configure.ac

clean-local:
	rm -rf $(CLEAN_FOLDERS)

# Runs clang-tidy on every C file, those of the tests too. It takes -j.
tidy_files = $(shell cd $(srcdir) && find src tests -name '*.c')
tidy: $(tidy_files:%=tidy/%)
tidy/%.c: %.c
	@clang-tidy --quiet $< -- $(DEFS) $(AM_CPPFLAGS) -I$(top_srcdir)/tests $(TEST_CFLAGS) \
		-DSOURCE_DIR='"."' -DBUILD_DIR='"."' $(AM_CFLAGS) -fno-caret-diagnostics
.PHONY: tidy
