# Each page is made from the file of the same name plus .scd.
man_MANS =
man_MANS += man/culvert.yaml.5
man_MANS += man/culvertctl.1
man_MANS += man/culvertd.8

EXTRA_DIST += $(man_MANS:=.scd)
CLEANFILES += $(man_MANS)

$(man_MANS): %: %.scd
	$(AM_V_GEN)$(MKDIR_P) man && $(SCDOC) <$< >$@.tmp && mv $@.tmp $@
