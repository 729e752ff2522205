src_libculvert_a_SOURCES += \
	src/connection/access_log.c src/connection/access_log.h \
	src/connection/blocklist.c src/connection/blocklist.h \
	src/connection/connection.c src/connection/connection.h \
	src/connection/connection_limit.h \
	src/connection/counters.c src/connection/counters.h \
	src/connection/handshake_queue.c src/connection/handshake_queue.h \
	src/connection/listener.c src/connection/listener.h \
	src/connection/listener_state.c \
	src/connection/listener_stats.c src/connection/listener_stats.h \
	src/connection/pipeline.c src/connection/pipeline.h \
	src/connection/rebalance.c src/connection/rebalance.h \
	src/connection/postgres_clients.c src/connection/postgres_clients.h \
	src/connection/sampler.c src/connection/sampler.h \
	src/connection/trace.h src/connection/trace_event.h \
	src/connection/worker.c src/connection/worker.h \
	src/connection/worker_move.c \
	src/connection/worker_state.c
