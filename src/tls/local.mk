src_libculvert_a_SOURCES += \
	src/tls/context.h
src_libculvert_a_SOURCES += \
	src/tls/aead.c src/tls/aead.h \
	src/tls/keys.c src/tls/keys.h \
	src/tls/record.c src/tls/record.h src/tls/record_state.c
