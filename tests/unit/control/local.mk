tests_unit_tests_SOURCES += \
	tests/unit/control/diagnosis_test.c \
	tests/unit/control/location_test.c \
	tests/unit/control/request_test.c \
	tests/unit/control/stats_format_test.c
