src_libculvert_a_SOURCES += \
	src/handler/address_rules.c \
	src/handler/dial.c \
	src/handler/close_race.c src/handler/close_race.h \
	src/handler/idle.c src/handler/idle.h \
	src/handler/listener_limits.c \
	src/handler/offloaded.c src/handler/offloaded.h \
	src/handler/paced_drain.c src/handler/paced_drain.h \
	src/handler/postgres.c src/handler/postgres.h \
	src/handler/postgres_cancel.c \
	src/handler/preamble.c src/handler/preamble.h \
	src/handler/preread.c src/handler/preread.h \
	src/handler/proxy_header.c src/handler/proxy_header.h \
	src/handler/relay.c src/handler/relay.h \
	src/handler/replies.c src/handler/replies.h \
	src/handler/route.c \
	src/handler/route_host.c \
	src/handler/server_socket.c src/handler/server_socket.h \
	src/handler/table.c \
	src/handler/throttle.c src/handler/throttle.h \
	src/handler/tls_accept.c \
	src/handler/tls_connect.c src/handler/tls_connect.h \
	src/handler/tls_setup.c src/handler/tls_setup.h
