#include "hadafs/server/store/format.h"

#include <errno.h>
#include <xxhash.h>

#include "hadafs/server/memory.h"

#define ITEM_OVERHEAD 19

uint64_t name_hash(struct name name)
{
	uint64_t hash = XXH3_64bits_withSeed(name.text, strlen(name.text), name.directory) >> 1;

	return max(hash, (uint64_t)3); /* "." and ".." come first */
}

static void append_number(struct db_key *key, uint64_t number)
{
	number = htobe64(number);
	memcpy(key->bytes + key->size, &number, sizeof(number));
	key->size += sizeof(number);
}

static uint64_t number_at(const struct db_key *key, size_t at)
{
	uint64_t number;

	memcpy(&number, key->bytes + at, sizeof(number));
	return be64toh(number);
}

struct db_key key_of(enum table table, uint64_t number)
{
	struct db_key key = {.size = 1, .bytes = {(uint8_t)table}};

	append_number(&key, number);
	return key;
}

struct db_key key_of_hash(uint64_t directory, uint64_t hash)
{
	struct db_key key = key_of(TABLE_NAMES, directory);

	append_number(&key, hash);
	return key;
}

struct db_key key_of_name(struct name name)
{
	struct db_key key = key_of_hash(name.directory, name_hash(name));
	size_t length = strnlen(name.text, NAME_MAX);

	memcpy(key.bytes + key.size, name.text, length);
	key.size += length;
	return key;
}

uint64_t key_number(const struct db_key *key)
{
	return number_at(key, 1);
}

uint64_t key_name(const struct db_key *key, char text[NAME_MAX + 1])
{
	*(char *)mempcpy(text, key->bytes + 17, max(key->size, (size_t)17) - 17) = '\0';
	return number_at(key, 9);
}

void code_target(struct codec codec, struct target *target)
{
	code64(codec, &target->id.ino);
	code64(codec, &target->id.stamp);
	code32(codec, &target->type);
	code_member(codec, &target->home);
}

void code_share(struct codec codec, struct share *share)
{
	code_time(codec, &share->changed);
	code64(codec, &share->entries);
	code64(codec, &share->directories);
	code32(codec, &share->is_removed);
}

void code_bytes(struct codec codec, struct wire *bytes)
{
	uint32_t size = (uint32_t)wire_left(bytes);

	code32(codec, &size);
	if (!codec.reading) {
		wire_put(codec.wire, bytes->at, size);
		return;
	}

	const void *start = wire_take(codec.wire, size);

	*bytes = wire_over(start, start ? size : 0);
}

void record_free(struct record *record)
{
	free(record->items);
	record->items = NULL;
	record->items_size = 0;
}

bool item_next(struct wire *items, struct item *item)
{
	if (!wire_left(items))
		return false;
	item->kind = wire_get32(items);
	item->number = wire_get64(items);
	item->text = wire_get_string(items);
	item->size = wire_get32(items);
	item->value = wire_take(items, item->size);
	items->failed |= !item->text;
	return !items->failed;
}

int record_decode(const void *bytes, size_t size, struct record *record)
{
	struct wire wire = wire_over(bytes, size);
	struct item item;

	*record = (struct record){0};
	code_summary((struct codec){&wire, true}, &record->summary);

	const uint8_t *items = wire.at;
	size_t items_size = wire_left(&wire);

	while (item_next(&wire, &item))
		;
	if (!wire_finished(&wire))
		return -EIO;
	record->items = must_copy(items, items_size);
	record->items_size = items_size;
	return 0;
}

/* Leaves `items` just after it, and returns where it starts, or NULL. */
static uint8_t *locate(struct wire *items, const struct item *wanted, struct item *found)
{
	for (uint8_t *start = items->at; item_next(items, found); start = items->at)
		if (found->kind == wanted->kind && found->number == wanted->number &&
		    (!wanted->text || strcmp(found->text, wanted->text) == 0))
			return start;
	return NULL;
}

bool record_find(const struct record *record, struct item *item)
{
	struct wire items = wire_over(record->items, record->items_size);
	struct item found;

	if (!locate(&items, item, &found))
		return false;
	*item = found;
	return true;
}

bool record_has_name(const struct record *record, struct name name)
{
	return record_find(record, &(struct item){ITEM_NAME, name.directory, .text = name.text});
}

bool record_first_name(const struct record *record, struct item *item)
{
	struct wire items = wire_over(record->items, record->items_size);

	for (struct item each; item_next(&items, &each);) {
		if (each.kind == ITEM_NAME) {
			*item = each;
			return true;
		}
	}
	return false;
}

bool record_remove(struct record *record, const struct item *item)
{
	struct wire items = wire_over(record->items, record->items_size);
	struct item found;
	uint8_t *start = locate(&items, item, &found);

	if (!start)
		return false;
	memmove(start, items.at, wire_left(&items));
	record->items_size -= (size_t)(items.at - start);
	return true;
}

void record_add(struct record *record, const struct item *item)
{
	size_t size = ITEM_OVERHEAD + strlen(item->text) + item->size;

	record->items = must_realloc(record->items, record->items_size + size);

	struct wire wire = wire_over(record->items + record->items_size, size);

	wire_put32(&wire, item->kind);
	wire_put64(&wire, item->number);
	wire_put_string(&wire, item->text);
	wire_put32(&wire, item->size);
	wire_put(&wire, item->value, item->size);
	record->items_size += size;
}
