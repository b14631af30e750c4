/* The keeper's executable, which is also the relay's. */
#include "keeper/keeper.h"
#include "relay/relay.h"

int main(int argc, char **argv)
{
    if (argc > 0 && equal(argv[0], RELAY_NAME))
        relay_main();
    /* The keeper's filter forbids what a sanitizer's exit handlers do. */
    _exit(keeper_main(tier_on_host));
}
