/* Commands' connects, from the question to the relay until the command has its answer. */
#pragma once

#include "keeper/network/network_state.h"

/* Takes *socket, unless it answers the call at once. */
void connects_add(struct network *network, int *socket, const struct endpoint *destination,
                  struct network_call call);
void connects_take_answer(struct network *network, const struct relay_answer *answer);
void connects_take_question(struct network *network, const struct relay_question *question);
/* After a question, the relay judges the connect once more, and does not ask again. */
void connects_resume(struct network *network, uint64_t id);
void connects_watch(const struct network *network, struct watch *watch);
/* Fails those that the relay has not answered in time. */
void connects_expire(struct network *network);
void connects_fail_all(struct network *network);
