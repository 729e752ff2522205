/* A syslog socket of the test's own, at /dev/log in a private mount namespace. */
#pragma once

/* Gives this thread, and all that it starts, an empty /dev but for /dev/null. Needs root. */
void syslog_isolate(void);

/* Binds a new socket at /dev/log, as a syslog daemon does whenever it starts. */
int syslog_listen(void);

/* Waits for the next message. */
const char *syslog_receive(int fd);
