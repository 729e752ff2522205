src_libculvert_a_SOURCES += \
	src/pool/availability.c src/pool/availability.h \
	src/pool/balance.c src/pool/balance.h \
	src/pool/exchange.c src/pool/exchange.h \
	src/pool/exchange_http.c \
	src/pool/exchange_mysql.c \
	src/pool/exchange_postgres.c \
	src/pool/exchange_redis.c \
	src/pool/exchange_tcp.c \
	src/pool/failover.c src/pool/failover.h \
	src/pool/health.c src/pool/health.h \
	src/pool/history.c src/pool/history.h \
	src/pool/host_name.c src/pool/host_name.h \
	src/pool/host_name_state.c \
	src/pool/lookup.c src/pool/lookup.h \
	src/pool/membership.c src/pool/membership.h \
	src/pool/mysql_password.c src/pool/mysql_password.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/pool_state.c \
	src/pool/probe.c src/pool/probe.h \
	src/pool/rendezvous.c src/pool/rendezvous.h \
	src/pool/reply.c src/pool/reply.h \
	src/pool/server.c src/pool/server.h \
	src/pool/server_set.c src/pool/server_set.h \
	src/pool/server_tls.c src/pool/server_tls.h \
	src/pool/slow_start.c src/pool/slow_start.h \
	src/pool/source_address.c src/pool/source_address.h \
	src/pool/srv.c src/pool/srv.h \
	src/pool/traffic.c src/pool/traffic.h
