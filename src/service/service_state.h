/* The service in an upgrade. Each of its parts writes and reads its own records; this is the order.
 */
#pragma once

#include "service/service.h"

/* What cannot change while an upgrade runs. It is slow for a large file, and traffic does not wait.
 */
void service_save_settings(struct service *service, struct state_writer *writer);

/*
 * The rest, for which the workers are parked. A rehearsal needs them so only for its connections,
 * and this unparks them again. Otherwise they and the logs stand still until service_carry_on().
 */
void service_save_traffic(struct service *service, struct state_writer *writer);
void service_carry_on(struct service *service);

struct thread_counts service_saved_threads(const struct state_reader *reader);

/*
 * Fills a service whose threads are parked, and makes the snapshot that was in force. It binds,
 * resolves, reads and opens nothing, and leaves the saved descriptors as they are. After a failure
 * the process must exit or exec.
 */
int service_restore(struct service *service, struct state_reader *reader, struct snapshot **made);

/* Queues the log lines that were not written yet. Only an image that goes on to serve may. */
void service_adopt_logs(struct service *service, const struct state_reader *reader);
