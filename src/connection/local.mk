src_libculvert_a_SOURCES += \
	src/connection/access_log.c src/connection/access_log.h \
	src/connection/account.c src/connection/account.h \
	src/connection/blocklist.c src/connection/blocklist.h \
	src/connection/connection.c src/connection/connection.h \
	src/connection/counters.c src/connection/counters.h \
	src/connection/dial.c src/connection/dial.h \
	src/connection/gate.h \
	src/connection/handshake.c src/connection/handshake.h \
	src/connection/idle.c src/connection/idle.h \
	src/connection/limits.c \
	src/connection/listener.c src/connection/listener.h \
	src/connection/pipeline.c src/connection/pipeline.h \
	src/connection/proxy_header.c \
	src/connection/pump.c src/connection/pump.h \
	src/connection/relay.c src/connection/relay.h \
	src/connection/route.c \
	src/connection/rules.c src/connection/rules.h \
	src/connection/worker.c src/connection/worker.h
