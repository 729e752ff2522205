src_libculvert_a_SOURCES += \
	src/wire/hello.c src/wire/hello.h \
	src/wire/proxy.c src/wire/proxy.h \
	src/wire/wire.h
