/* Gives the guest's loopback the addresses whose connections it catches: network/caught.h. */
#pragma once

#include "common/network/host_rules.h"

int local_ranges_add(const host_rules *rules, sbx_error **err);
