/* The keeper's executable. */
#include "keeper/keeper.h"

int main(void)
{
    return keeper_main(tier_on_host);
}
