src_libculvert_a_SOURCES += \
	src/tls/context.h
