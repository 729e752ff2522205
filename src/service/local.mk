src_libculvert_a_SOURCES += \
	src/service/access.c src/service/access.h \
	src/service/binding.c src/service/binding.h \
	src/service/boss.c src/service/boss.h \
	src/service/budget.c src/service/budget.h \
	src/service/change.c src/service/change.h \
	src/service/claim.c src/service/claim.h \
	src/service/cycles.c src/service/cycles.h \
	src/service/entrance.c src/service/entrance.h \
	src/service/inherit.c src/service/inherit.h \
	src/service/plan.c src/service/plan.h \
	src/service/reload.c src/service/reload.h \
	src/service/review.c src/service/review.h \
	src/service/service.c src/service/service.h \
	src/service/snapshot.c src/service/snapshot.h
