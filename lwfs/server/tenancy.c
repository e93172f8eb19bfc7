#include "lwfs/server/tenancy.h"

struct tenancy *tenancy_get(struct tenancies *tenancies, uint64_t id)
{
	struct tenancy *tenancy;

	LOCKED(&tenancies->mutex);
	HASH_FIND(hh, tenancies->by_id, &id, sizeof(id), tenancy);
	if (!tenancy) {
		tenancy = calloc(1, sizeof(*tenancy));
		if (!tenancy)
			return NULL;
		tenancy->id = id;
		HASH_ADD(hh, tenancies->by_id, id, sizeof(tenancy->id), tenancy);
	}
	tenancy->references++;
	return tenancy;
}

void tenancy_put(struct tenancies *tenancies, struct tenancy *tenancy)
{
	if (!tenancy)
		return;

	LOCKED(&tenancies->mutex);
	if (--tenancy->references)
		return;
	/* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the table has this one in it */
	HASH_DEL(tenancies->by_id, tenancy);
	free(tenancy);
}
