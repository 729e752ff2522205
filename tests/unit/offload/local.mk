tests_unit_tests_SOURCES += tests/unit/offload/table_test.c

if HAVE_BPF
tests_unit_tests_SOURCES += \
	tests/unit/offload/hooks_test.c \
	tests/unit/offload/packets.c tests/unit/offload/packets.h
endif
