/* Puts the certificate of the relay's authority into the sandbox, before that exists. */
#pragma once

#include "keeper/network/network.h"

/* Waits for a relay that has just started, and fills the plan's trust files with what it wrote. */
int network_fill_trust_files(struct network *network, struct plan *plan, sbx_error **err);
