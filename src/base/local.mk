src_libculvert_a_SOURCES += \
	src/base/address.c src/base/address.h \
	src/base/buffer.c src/base/buffer.h \
	src/base/cidr.c src/base/cidr.h \
	src/base/clock.h \
	src/base/endpoint.c src/base/endpoint.h \
	src/base/log.c src/base/log.h \
	src/base/text.c src/base/text.h \
	src/base/units.c src/base/units.h \
	src/base/util.h
