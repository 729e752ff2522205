tests_unit_tests_SOURCES += \
	tests/unit/net/acceptor_test.c \
	tests/unit/net/batch_test.c \
	tests/unit/net/channel_test.c \
	tests/unit/net/listen_test.c \
	tests/unit/net/stock_test.c
