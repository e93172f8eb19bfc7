#include "lwfs/record/ranking.h"

static uint64_t weight_of(const struct ranked *entry)
{
	return entry->head_start + ranked_bytes(entry);
}

static struct ranked *place_for(struct ranking *ranking, uint64_t key)
{
	struct ranked *lightest = ranking->entries;

	for (struct ranked *entry = lightest; entry < ranking->entries + ranking->count; entry++) {
		if (entry->key == key)
			return entry;
		if (weight_of(entry) < weight_of(lightest))
			lightest = entry;
	}
	if (ranking->count < RANKING_SIZE) {
		ranking->entries[ranking->count] = (struct ranked){.key = key};
		return &ranking->entries[ranking->count++];
	}
	free(lightest->name);
	*lightest = (struct ranked){.key = key, .head_start = weight_of(lightest)};
	return lightest;
}

void ranking_add(struct ranking *ranking, const struct ranked *given)
{
	struct ranked *entry = place_for(ranking, given->key);

	entry->head_start += given->head_start;
	for (unsigned direction = 0; direction < DIRECTIONS; direction++) {
		uint64_t known = entry->by[direction], process = given->by[direction];

		entry->bytes[direction] += given->bytes[direction];
		if (process)
			entry->by[direction] =
				known && known != process ? SEVERAL_PROCESSES_KEY : process;
	}
	if (!entry->name && given->name)
		entry->name = strdup(given->name);
}

static int compare(const void *a, const void *b)
{
	const struct ranked *first = a, *second = b;

	if (ranked_bytes(first) != ranked_bytes(second))
		return ranked_bytes(first) < ranked_bytes(second) ? 1 : -1;
	return strcmp(first->name ?: "", second->name ?: "");
}

void ranking_sort(struct ranking *ranking)
{
	qsort(ranking->entries, ranking->count, sizeof(*ranking->entries), compare);
}

static bool has(const struct ranking *ranking, uint64_t key)
{
	for (unsigned i = 0; i < ranking->count; i++)
		if (ranking->entries[i].key == key)
			return true;
	return false;
}

/* Those that are known go first, so that no newcomer displaces one that is about to grow. */
static void merge(struct ranking *ranking, const struct ranking *other, bool is_final)
{
	const struct ranked *end = other->entries + other->count;
	bool is_known[RANKING_SIZE];

	for (const struct ranked *entry = other->entries; entry < end; entry++) {
		is_known[entry - other->entries] = has(ranking, entry->key);
		if (is_known[entry - other->entries])
			ranking_add(ranking, entry);
	}
	for (const struct ranked *entry = other->entries; entry < end; entry++) {
		if (is_known[entry - other->entries])
			continue;
		if (is_final && ranking->count == RANKING_SIZE) {
			ranking_sort(ranking);
			if (ranked_bytes(&ranking->entries[RANKING_SIZE - 1]) >=
			    ranked_bytes(entry))
				continue;
			free(ranking->entries[--ranking->count].name);
		}
		ranking_add(ranking, entry);
	}
}

void ranking_merge(struct ranking *ranking, const struct ranking *other)
{
	merge(ranking, other, true);
}

void ranking_extend(struct ranking *ranking, const struct ranking *later)
{
	merge(ranking, later, false);
}

void ranking_clear(struct ranking *ranking)
{
	while (ranking->count)
		free(ranking->entries[--ranking->count].name);
}
