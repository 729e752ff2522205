tests_unit_tests_SOURCES += \
	tests/unit/ctl/dashboard_test.c \
	tests/unit/ctl/options_test.c \
	tests/unit/ctl/pages.c tests/unit/ctl/pages.h \
	tests/unit/ctl/show_test.c \
	tests/unit/ctl/table_test.c
