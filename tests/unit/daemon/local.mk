tests_unit_tests_SOURCES += \
	tests/unit/daemon/stop_test.c
