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
	src/control/status.c src/control/status.h \
	src/control/status_page.c src/control/status_page.h \
	src/control/trace.c \
	src/control/trace_lines.c src/control/trace_lines.h \
	src/control/why.c src/control/why.h

page_files = src/control/page/index.html src/control/page/style.css src/control/page/icon.svg \
	src/control/page/charts.js src/control/page/dom.js src/control/page/format.js \
	src/control/page/main.js src/control/page/model.js src/control/page/view.js
EXTRA_DIST += $(page_files)
AM_CPPFLAGS += -DPAGE_DIR='"$(top_srcdir)/src/control/page"'
src/control/status_page.$(OBJEXT): $(page_files)
