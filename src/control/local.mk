src_libculvert_a_SOURCES += \
	src/control/commands.c \
	src/control/connection_list.c \
	src/control/control.c src/control/control.h \
	src/control/diagnosis.c src/control/diagnosis.h \
	src/control/diagnosis_json.c \
	src/control/diagnosis_text.c \
	src/control/drain.c \
	src/control/filter.c src/control/filter.h \
	src/control/http.c \
	src/control/location.c src/control/location.h \
	src/control/metrics.c \
	src/control/readiness.c src/control/readiness.h \
	src/control/report.c src/control/report.h \
	src/control/request.c src/control/request.h \
	src/control/stats.c src/control/stats.h \
	src/control/stats_fields.c \
	src/control/stats_format.h \
	src/control/stats_json.c \
	src/control/why.c src/control/why.h
