tests_unit_tests_SOURCES += \
	tests/unit/pool/balance_test.c \
	tests/unit/pool/exchange_test.c \
	tests/unit/pool/failover_test.c \
	tests/unit/pool/health_test.c \
	tests/unit/pool/membership_test.c \
	tests/unit/pool/one_pool.c \
	tests/unit/pool/one_pool.h \
	tests/unit/pool/pool_state_test.c \
	tests/unit/pool/pool_test.c \
	tests/unit/pool/probe_limit_test.c \
	tests/unit/pool/rendezvous_test.c \
	tests/unit/pool/reply_test.c \
	tests/unit/pool/source_address_test.c \
	tests/unit/pool/traffic_test.c \
	tests/unit/pool/waiting_model_test.c \
	tests/unit/pool/waiting_test.c
