src_libculvert_a_SOURCES += \
	src/base/address.c src/base/address.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/clock.h \
	src/base/log.c src/base/log.h \
	src/base/util.h
