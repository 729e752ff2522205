EXTRA_DIST += packaging/install-packages packaging/list-packages packaging/packages.txt
