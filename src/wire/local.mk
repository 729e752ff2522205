src_libculvert_a_SOURCES += \
	src/wire/dns_reply.c src/wire/dns_reply.h \
	src/wire/hello.c src/wire/hello.h \
	src/wire/host.c src/wire/host.h \
	src/wire/http.c src/wire/http.h \
	src/wire/postgres.c src/wire/postgres.h \
	src/wire/proxy.c src/wire/proxy.h \
	src/wire/wire.h
