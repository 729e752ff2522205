tests_unit_tests_SOURCES += \
	tests/unit/base/cidr_test.c tests/unit/base/endpoint_test.c \
	tests/unit/base/text_test.c tests/unit/base/units_test.c
