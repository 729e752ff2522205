src_libculvert_a_SOURCES += \
	src/upgrade/fallback.c src/upgrade/fallback.h \
	src/upgrade/handover.c src/upgrade/handover.h \
	src/upgrade/handshake_hold.c src/upgrade/handshake_hold.h \
	src/upgrade/rehearsal_child.c src/upgrade/rehearsal_child.h \
	src/upgrade/rehearsal_parent.c src/upgrade/rehearsal_parent.h \
	src/upgrade/takeover.c src/upgrade/takeover.h \
	src/upgrade/upgrade.c src/upgrade/upgrade.h \
	src/upgrade/verdict.c src/upgrade/verdict.h \
	src/upgrade/version1.c src/upgrade/version1.h \
	src/upgrade/version1_records.c src/upgrade/version1_records.h

EXTRA_DIST += src/upgrade/README.md
