/* The ids that processes of sbx take when root starts them. */
#pragma once

/* A range that neither distributions nor systemd hand out. A process adds its pid to get its own.
 */
#define SPARE_IDS 1879048192U
/* For a user namespace that lacks that range. */
#define NOBODY 65534U
