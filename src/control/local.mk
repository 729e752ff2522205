src_libculvert_a_SOURCES += \
	src/control/location.c src/control/location.h \
	src/control/request.c src/control/request.h
