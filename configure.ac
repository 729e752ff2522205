AC_INIT([culvert], [0.2.0])
AC_CONFIG_SRCDIR([src/base/clock.h])
AC_CONFIG_AUX_DIR([build-aux])
AM_INIT_AUTOMAKE([foreign serial-tests subdir-objects -Wall -Wno-portability])
AM_SILENT_RULES([yes])

AC_PROG_CC
AM_PROG_AR
AC_PROG_RANLIB

AC_CHECK_FUNC([posix_spawn_file_actions_addclosefrom_np], [],
  [AC_MSG_ERROR([glibc 2.34 or later is needed, as in Debian 12 or Ubuntu 22.04])])
PKG_CHECK_MODULES([JANSSON], [jansson >= 2.11])
PKG_CHECK_MODULES([NCURSES], [ncursesw])
PKG_CHECK_MODULES([DAEMON],
  [yaml-0.1 libsystemd >= 227 libmicrohttpd >= 0.9.71 openssl >= 3.0 libxxhash >= 0.8 libcares])
AC_SEARCH_LIBS([http_parser_execute], [http_parser], [],
  [AC_MSG_ERROR([http-parser is missing (package libhttp-parser-dev)])])
AC_SEARCH_LIBS([ns_initparse], [resolv], [], [AC_MSG_ERROR([libresolv is missing])])
AC_CHECK_HEADER([uthash.h], [], [AC_MSG_ERROR([uthash.h is missing (package uthash-dev)])])
AC_CHECK_PROG([SCDOC], [scdoc], [scdoc])
AS_IF([test -z "$SCDOC"], [AC_MSG_ERROR([scdoc is missing; it builds the man pages])])

AC_ARG_WITH([liburing],
  [AS_HELP_STRING([--without-liburing], [always use plain system calls])],
  [], [with_liburing=auto])
have_liburing=no
AS_IF([test "$with_liburing" != no],
  [PKG_CHECK_MODULES([URING], [liburing >= 2.3],
    [have_liburing=yes
     AC_DEFINE([HAVE_LIBURING], [1], [Reads and writes can be batched through io_uring.])],
    [AS_IF([test "$with_liburing" = yes], [AC_MSG_ERROR([liburing 2.3 or later is missing])])])])

AC_ARG_WITH([bpf],
  [AS_HELP_STRING([--without-bpf], [leave out forwarding in the kernel])], [], [with_bpf=auto])
AC_ARG_VAR([CLANG], [the compiler for the BPF program])
AC_CHECK_PROGS([CLANG], [clang])
have_bpf=no
AS_IF([test "$with_bpf" != no && test -n "$CLANG"],
  [PKG_CHECK_MODULES([BPF], [libbpf >= 1.0],
    [have_bpf=yes
     AC_DEFINE([HAVE_BPF], [1], [The BPF program is built in.])], [:])])
AS_IF([test "$with_bpf$have_bpf" = yesno], [AC_MSG_ERROR([clang or libbpf 1.0 is missing])])
AM_CONDITIONAL([HAVE_BPF], [test "$have_bpf" = yes])

PKG_CHECK_MODULES([TEST], [criterion libseccomp], [have_tests=yes], [have_tests=no])
AM_CONDITIONAL([HAVE_TESTS], [test "$have_tests" = yes])

AC_ARG_ENABLE([werror], [AS_HELP_STRING([--enable-werror], [treat warnings as errors])])
AS_IF([test "$enable_werror" = yes], [AC_SUBST([WERROR], [-Werror])])

AC_CONFIG_FILES([Makefile])
AC_OUTPUT

AS_IF([test "$have_liburing" = no],
  [AC_MSG_NOTICE([io_uring batching is off: built without liburing 2.3 or later])])
AS_IF([test "$have_bpf" = no],
  [AC_MSG_NOTICE([offload is off: built without clang and libbpf 1.0 or later])])
AS_IF([test "$have_tests" = no],
  [AC_MSG_NOTICE([make check is off: it needs Criterion and libseccomp])])
