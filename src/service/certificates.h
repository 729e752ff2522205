/* The certificates of a configuration: given to its listeners and pools, loaded, and carried. */
#pragma once

#include "service/service.h"

/* Gives the snapshot's listeners their contexts, and reads every file that it names. It blocks. */
int certificates_load(struct snapshot *snapshot, const struct certificate_loader *loader,
                      struct buffer *errors);

/* Gives a pool's server set its contexts. Returns 0 or -ENOMEM. */
int certificates_link_pool(struct server_set *set, struct certificate_source **sources);

/* Those in force, and those that listeners and pools from before a reload still use. */
void certificates_save(const struct service *service, struct state_writer *writer);

/* Gives every listener and pool its contexts. The certificates stay in the state. */
int certificates_restore(struct service *service, const struct state_reader *reader,
                         struct certificate_source **sources);
