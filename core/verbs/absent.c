/* Stands for the transport in a build without it. */
#include "core/verbs/verbs.h"

int verbs_prepare(UNUSED bool guest)
{
	return VERBS_NOT_BUILT;
}

int verbs_connect(UNUSED const struct address *address, UNUSED bool guest,
		  UNUSED struct waiter *waiter, UNUSED struct link **link)
{
	return VERBS_NOT_BUILT;
}

int verbs_listen(UNUSED const struct address *address, UNUSED struct listener *listener)
{
	return VERBS_NOT_BUILT;
}
