tests_unit_tests_SOURCES += \
	tests/unit/listen/bind_test.c
