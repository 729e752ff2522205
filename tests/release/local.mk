# The present build against the last release. `.ci/run release` runs these; elsewhere they skip.
tests_system_tests_SOURCES += \
	tests/release/released.c tests/release/released.h \
	tests/release/files_test.c \
	tests/release/names_test.c \
	tests/release/upgrade_test.c
