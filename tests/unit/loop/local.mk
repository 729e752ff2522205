tests_unit_tests_SOURCES += \
	tests/unit/loop/blocking_test.c \
	tests/unit/loop/group_test.c \
	tests/unit/loop/loop_test.c \
	tests/unit/loop/reference_test.c \
	tests/unit/loop/rerun_test.c \
	tests/unit/loop/slots_test.c \
	tests/unit/loop/tasks_test.c \
	tests/unit/loop/wake_test.c
