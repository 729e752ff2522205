tests_unit_tests_SOURCES += \
	tests/unit/wire/bytes.h tests/unit/wire/records.h \
	tests/unit/wire/dns_reply_test.c \
	tests/unit/wire/http_test.c tests/unit/wire/postgres_test.c \
	tests/unit/wire/hello_test.c tests/unit/wire/proxy_test.c
