#include "lwfs/client/unsynced.h"

#include <errno.h>

#define QUICKEST_REBOOT (100 * NS_PER_MS)

static void advance(_Atomic uint64_t *time, uint64_t to)
{
	for (uint64_t former = *time;
	     former < to && !atomic_compare_exchange_weak(time, &former, to);)
		;
}

static bool is_dirty(const struct landing *landing)
{
	return landing->written_at > landing->synced_at;
}

/* A clean landing is given to another site only if there is no other. Returns NULL if none is. */
static struct landing *take_landing(struct unsynced *unsynced, uint64_t site)
{
	for (int reuses = 0; reuses < 2; reuses++) {
		for (size_t i = 0; i < UNSYNCED_SITES; i++) {
			struct landing *landing = &unsynced->landings[i];
			uint64_t former = landing->site;

			if ((!former || (reuses && !is_dirty(landing))) &&
			    atomic_compare_exchange_strong(&landing->site, &former, site) && former)
				landing->written_at = landing->synced_at = 0;
			if (landing->site == site)
				return landing;
		}
	}
	return NULL;
}

static void note_at(struct unsynced *unsynced, uint64_t site, uint64_t time)
{
	struct landing *landing = take_landing(unsynced, site);

	if (landing)
		advance(&landing->written_at, time);
	else
		unsynced->has_overflowed = true;
}

/* On a coarse clock, a sync that began at the same reading may have missed the write. */
void unsynced_note(struct unsynced *unsynced, uint64_t site)
{
	if (site && !unsynced->is_needless)
		note_at(unsynced, site, clock_now() + 1);
}

void unsynced_note_request(struct unsynced *unsynced, const struct request *request)
{
	if (request->data_length || request->op == OP_TRUNCATE || request->op == OP_FALLOCATE)
		unsynced_note(unsynced, request->site);
}

void unsynced_clear(struct unsynced *unsynced, uint64_t site, uint64_t began)
{
	for (size_t i = 0; site && i < UNSYNCED_SITES; i++)
		if (unsynced->landings[i].site == site)
			advance(&unsynced->landings[i].synced_at, began);
}

void unsynced_take_over(struct unsynced *unsynced, const struct unsynced *other)
{
	for (size_t i = 0; i < UNSYNCED_SITES; i++)
		if (is_dirty(&other->landings[i]))
			note_at(unsynced, other->landings[i].site, other->landings[i].written_at);
}

void unsynced_hand_back(const struct unsynced *unsynced, struct unsynced *other)
{
	for (size_t i = 0; i < UNSYNCED_SITES; i++)
		unsynced_clear(other, unsynced->landings[i].site, unsynced->landings[i].synced_at);
}

static const struct landing *find_dirty(const struct unsynced *unsynced, uint64_t site)
{
	for (size_t i = 0; i < UNSYNCED_SITES; i++)
		if (unsynced->landings[i].site == site && is_dirty(&unsynced->landings[i]))
			return &unsynced->landings[i];
	return NULL;
}

bool unsynced_has(const struct unsynced *unsynced, uint64_t site)
{
	return find_dirty(unsynced, site);
}

bool unsynced_is_old(const struct unsynced *unsynced, uint64_t site)
{
	const struct landing *landing = find_dirty(unsynced, site);

	return landing && clock_now() > landing->written_at + QUICKEST_REBOOT;
}

uint64_t unsynced_next(const struct unsynced *unsynced, uint64_t began)
{
	for (size_t i = 0; i < UNSYNCED_SITES; i++)
		if (is_dirty(&unsynced->landings[i]) && unsynced->landings[i].synced_at < began)
			return unsynced->landings[i].site;
	return 0;
}

int unsynced_check(const struct unsynced *unsynced, const struct servers *servers)
{
	for (size_t i = 0; servers && i < UNSYNCED_SITES; i++)
		if (is_dirty(&unsynced->landings[i]) &&
		    site_has_rebooted(servers, unsynced->landings[i].site))
			return -EIO;
	return unsynced->has_overflowed ? -EIO : 0;
}
