src_libculvert_a_SOURCES += \
	src/upgrade/fallback.c src/upgrade/fallback.h \
	src/upgrade/handover.c src/upgrade/handover.h \
	src/upgrade/rehearsal.c src/upgrade/rehearsal.h \
	src/upgrade/rehearse.c src/upgrade/rehearse.h \
	src/upgrade/takeover.c src/upgrade/takeover.h \
	src/upgrade/upgrade.c src/upgrade/upgrade.h \
	src/upgrade/verdict.c src/upgrade/verdict.h \
	src/upgrade/version1.c src/upgrade/version1.h

EXTRA_DIST += src/upgrade/README.md
