# culvertd's own objects, with the calls that calls.c wraps sent there by the linker.

wrapped_calls = $(shell sed -n 's/^WRAP[A-Z]*.[^,]*, \([a-z0-9_]*\),.*/\1/p' \
	$(top_srcdir)/tests/faults/calls.c)

check_PROGRAMS += tests/faulty-culvertd
tests_faulty_culvertd_SOURCES = $(src_culvertd_SOURCES) \
	tests/faults/calls.c \
	tests/faults/inject.c tests/faults/inject.h \
	tests/faults/script.h
tests_faulty_culvertd_CPPFLAGS = $(AM_CPPFLAGS) -I$(top_srcdir)/tests
tests_faulty_culvertd_LDFLAGS = $(wrapped_calls:%=-Wl,--wrap=%)
tests_faulty_culvertd_LDADD = $(CULVERT_LIBS)

tests_system_tests_SOURCES += \
	tests/faults/rounds.c tests/faults/rounds.h \
	tests/system/operation_faults_test.c \
	tests/system/traffic_faults_test.c
