/* Where the control socket is when the user names no path. */
#pragma once

#include "base/address.h"

#define CONTROL_SERVICE_FOLDER "/run/culvert"
#define CONTROL_SERVICE_PATH CONTROL_SERVICE_FOLDER "/control.sock"

/*
 * The socket of a daemon run by hand: $XDG_RUNTIME_DIR/culvert/control.sock, or
 * /tmp/culvert-UID/control.sock where that is unset. With `create`, makes the folder if need be.
 * Returns 0; -EPERM if the folder is not a real one that the user alone owns and can enter; or
 * another -errno. `address` is filled in either way, for messages.
 */
int control_user_location(struct address *address, bool create);

/* The daemon's choice between the two. If neither will do, it warns and leaves `address` unset. */
void control_default_location(struct address *address);
