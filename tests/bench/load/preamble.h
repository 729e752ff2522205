/* What comes before the pattern in the rows that route by name: a ClientHello from the client and,
 * in front of that, the proxy's PROXY v1 line. */
#pragma once

#include "plan.h"

/* Sends the ClientHello for www.hostNNNNN.example.test, to leave in one packet with the next send.
 * Returns 0, -EAGAIN while connecting, or another negative errno. */
int preamble_send(int fd, unsigned name);

/* Consumes the preamble once all of it has arrived. Returns 0, -EAGAIN until then, or another
 * negative errno if the connection ended. Exits if it is not what the client sent. */
int preamble_receive(int fd, const Plan *plan);
