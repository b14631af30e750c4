/* How the relay confines itself, before it reads any byte of a command. */
#pragma once

#include "common/network/relay_protocol.h"

/* Without `connects_out`, the relay can then make no socket and open no file. */
int relay_give_up_rights(bool connects_out, enum relay_step *failed_step);
