src_libculvert_a_SOURCES += \
	src/control/census.c \
	src/control/commands.c src/control/commands.h \
	src/control/control.c src/control/control.h \
	src/control/drain.c \
	src/control/http.c src/control/http.h \
	src/control/location.c src/control/location.h \
	src/control/metrics.c src/control/metrics.h \
	src/control/report.c src/control/report.h \
	src/control/request.c src/control/request.h
