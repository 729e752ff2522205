tests_unit_tests_SOURCES += \
	tests/unit/tls/oracle.h tests/unit/tls/record_test.c \
	tests/unit/tls/ticket_test.c
