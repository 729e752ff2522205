/* The file names that a test and the preloaded library share. */
#pragma once

#define TAKEOVER_FOLDER_VARIABLE "CULVERT_TEST_TAKEOVER_FOLDER"

/* The library makes this in each image that takes over. */
#define TAKEOVER_BEGAN_MARK "takeover-began"

/* Orders for the next such image: SIGSTOP before main(), and a fault at its first thread. */
#define TAKEOVER_STOP "takeover-stop"
#define TAKEOVER_CRASH "takeover-crash"
#define TAKEOVER_HANG "takeover-hang"
#define TAKEOVER_FAIL "takeover-fail"

/* An order for every such image, the fall-back too: no descriptor is free when main() starts. */
#define TAKEOVER_NO_DESCRIPTORS "takeover-no-descriptors"
