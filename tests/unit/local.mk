check_PROGRAMS += tests/unit-tests
TESTS += tests/unit-tests
tests_unit_tests_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tests $(TEST_CFLAGS) \
	-DSOURCE_DIR='"$(abs_top_srcdir)"'
tests_unit_tests_LDADD = $(CULVERT_LIBS) $(TEST_LIBS)
tests_unit_tests_SOURCES = \
	tests/support/certificates.c \
	tests/support/no_resolver.c \
	tests/support/scratch.c \
	tests/support/syslog_server.c \
	tests/support/syslog_server.h \
	tests/support/tsan.c \
	tests/support/wait.c \
	tests/unit/fixtures.c \
	tests/unit/fixtures.h \
	tests/unit/saving.c \
	tests/unit/saving.h \
	tests/unit/simulation.c \
	tests/unit/simulation.h

include tests/unit/base/local.mk
include tests/unit/loop/local.mk
include tests/unit/config/local.mk
include tests/unit/wire/local.mk
include tests/unit/net/local.mk
include tests/unit/tls/local.mk
include tests/unit/offload/local.mk
include tests/unit/pool/local.mk
include tests/unit/connection/local.mk
include tests/unit/handler/local.mk
include tests/unit/listen/local.mk
include tests/unit/service/local.mk
include tests/unit/control/local.mk
include tests/unit/upgrade/local.mk
include tests/unit/daemon/local.mk
include tests/unit/ctl/local.mk
