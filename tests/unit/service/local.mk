tests_unit_tests_SOURCES += \
	tests/unit/service/descriptor_limit_test.c \
	tests/unit/service/listener_identity_test.c \
	tests/unit/service/one_service.c \
	tests/unit/service/one_service.h \
	tests/unit/service/proxy_loop_test.c \
	tests/unit/service/service_state_test.c \
	tests/unit/service/service_test.c \
	tests/unit/service/snapshot_test.c
