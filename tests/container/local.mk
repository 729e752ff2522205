EXTRA_DIST += tests/container/backend.yaml tests/container/build-image \
	tests/container/check-kubernetes tests/container/check-podman tests/container/cluster.sh \
	tests/container/helpers.sh
CLEANFILES += culvert-image.tar

# These need root, on Debian 12. docs/containers.md says what else.
culvert-image.tar: $(filter src/%,$(SOURCES)) $(container_files)
	$(srcdir)/tests/container/build-image $(srcdir) $@

check-container: culvert-image.tar
	$(srcdir)/tests/container/check-podman $<

check-kubernetes: culvert-image.tar
	$(srcdir)/tests/container/check-kubernetes $<
.PHONY: check-container check-kubernetes
