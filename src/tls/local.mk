src_libculvert_a_SOURCES += \
	src/tls/aead.c src/tls/aead.h \
	src/tls/certificate.c src/tls/certificate.h \
	src/tls/certificate_bundle.c src/tls/certificate_bundle.h \
	src/tls/certificate_file.c src/tls/certificate_file.h \
	src/tls/certificate_name.c src/tls/certificate_name.h \
	src/tls/certificate_scan.c src/tls/certificate_scan.h \
	src/tls/certificate_source.c src/tls/certificate_source.h \
	src/tls/context.c src/tls/context.h \
	src/tls/core_dumps.c src/tls/core_dumps.h \
	src/tls/handshake.c src/tls/handshake.h \
	src/tls/identity.c src/tls/identity.h \
	src/tls/keys.c src/tls/keys.h \
	src/tls/record.c src/tls/record.h src/tls/record_state.c \
	src/tls/session.c src/tls/session.h \
	src/tls/ticket.c src/tls/ticket.h
