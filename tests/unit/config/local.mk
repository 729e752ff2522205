tests_unit_tests_SOURCES += \
	tests/unit/config/diff_test.c \
	tests/unit/config/errors_test.c \
	tests/unit/config/files_test.c \
	tests/unit/config/flags_test.c \
	tests/unit/config/keys_test.c \
	tests/unit/config/listen_keys_test.c \
	tests/unit/config/loading.c \
	tests/unit/config/loading.h \
	tests/unit/config/manual_test.c \
	tests/unit/config/mistakes_test.c \
	tests/unit/config/part_test.c \
	tests/unit/config/pool_keys_test.c \
	tests/unit/config/properties.h \
	tests/unit/config/properties_test.c \
	tests/unit/config/tls_keys_test.c \
	tests/unit/config/variables_test.c \
	tests/unit/config/yaml_test.c
