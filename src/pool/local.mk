src_libculvert_a_SOURCES += \
	src/pool/balance.c src/pool/balance.h \
	src/pool/health.c src/pool/health.h \
	src/pool/lookup.c src/pool/lookup.h \
	src/pool/pool.c src/pool/pool.h \
	src/pool/probe.c src/pool/probe.h \
	src/pool/rendezvous.c src/pool/rendezvous.h \
	src/pool/reply.c src/pool/reply.h \
	src/pool/server.c src/pool/server.h
