tests_unit_tests_SOURCES += \
	tests/unit/net/acceptor_test.c \
	tests/unit/net/batch_test.c \
	tests/unit/net/buffer_pool_test.c \
	tests/unit/net/channel_test.c \
	tests/unit/net/listen_test.c \
	tests/unit/net/pump_test.c \
	tests/unit/net/transport_test.c
