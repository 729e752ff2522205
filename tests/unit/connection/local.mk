tests_unit_tests_SOURCES += \
	tests/unit/connection/blocklist_test.c \
	tests/unit/connection/connection_limit_test.c \
	tests/unit/connection/counters_test.c \
	tests/unit/connection/handshake_queue_test.c \
	tests/unit/connection/listener_test.c \
	tests/unit/connection/one_worker.c \
	tests/unit/connection/one_worker.h \
	tests/unit/connection/pipeline_test.c \
	tests/unit/connection/rebalance_test.c \
	tests/unit/connection/worker_state_test.c \
	tests/unit/connection/worker_test.c
