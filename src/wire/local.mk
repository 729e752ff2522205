src_libculvert_a_SOURCES += \
	src/wire/dns_reply.c src/wire/dns_reply.h \
	src/wire/hello.c src/wire/hello.h \
	src/wire/proxy.c src/wire/proxy.h \
	src/wire/wire.h
