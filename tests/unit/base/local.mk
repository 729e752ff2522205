tests_unit_tests_SOURCES += \
	tests/unit/base/address_test.c \
	tests/unit/base/buffer_test.c \
	tests/unit/base/cidr_test.c \
	tests/unit/base/endpoint_test.c \
	tests/unit/base/heap_test.c \
	tests/unit/base/human_test.c \
	tests/unit/base/json_test.c \
	tests/unit/base/log_file_test.c \
	tests/unit/base/log_test.c \
	tests/unit/base/rate_test.c \
	tests/unit/base/record_test.c \
	tests/unit/base/sink_test.c \
	tests/unit/base/state_test.c \
	tests/unit/base/text_test.c \
	tests/unit/base/units_test.c
