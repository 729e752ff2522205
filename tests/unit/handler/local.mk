tests_unit_tests_SOURCES += \
	tests/unit/handler/admission_test.c \
	tests/unit/handler/idle_test.c \
	tests/unit/handler/paced_drain_test.c \
	tests/unit/handler/preread_test.c \
	tests/unit/handler/relay_test.c \
	tests/unit/handler/resets.c \
	tests/unit/handler/resets.h \
	tests/unit/handler/throttle_test.c
