tests_unit_tests_SOURCES += \
	tests/unit/upgrade/fallback_test.c \
	tests/unit/upgrade/handover_test.c \
	tests/unit/upgrade/verdict_test.c \
	tests/unit/upgrade/version1_test.c
