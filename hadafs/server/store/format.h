/*
 * What a store holds, and how it is laid out. docs/hadafs.md describes the same. Members also send
 * each other these, in the same layout.
 */
#pragma once

#include <stdatomic.h>

#include "hadafs/summary.h"

#define STORE_FORMAT 1

#define ROOT_ID ((struct file_id){1, 1})

#define LINKS_MAX 1000
#define XATTRS_SIZE_MAX (128 * KIB)

/* The first byte of a key. A big-endian number follows. */
enum table {
	TABLE_NAMES = 'n',    /* by directory, then by hash and name: a target */
	TABLE_SHARES = 's',   /* by directory: a share */
	TABLE_FILES = 'f',    /* by file: a record */
	TABLE_DOOMED = 'x',   /* by file: the summary of one that has no name left */
	TABLE_PREPARED = 'p', /* by transaction: its steps */
	TABLE_DECIDED = 'd',  /* by transaction: nothing */
	TABLE_RESERVED = 'r', /* 0: the number up to which ids may have been used */
	TABLE_COUNTED = 'c',  /* by file, then a byte for the part: the quota of a piece */
	TABLE_GROUP = 'g',    /* 0: the store's id, and the map that it knows */
};

struct db_key {
	size_t size;
	uint8_t bytes[17 + NAME_MAX];
};

/* A name in a directory, or with directory 0 none. */
struct name {
	uint64_t directory;
	const char *text;
};

/* Orders a directory's names, and picks each one's keeper. From 3 to INT64_MAX. */
uint64_t name_hash(struct name name);

struct db_key key_of(enum table table, uint64_t number);
struct db_key key_of_name(struct name name);
struct db_key key_of_hash(uint64_t directory, uint64_t hash);
uint64_t key_number(const struct db_key *key);

/* Returns the hash in a name's key, and copies out its text. */
uint64_t key_name(const struct db_key *key, char text[NAME_MAX + 1]);

/* What a name leads to. */
struct target {
	struct file_id id;
	uint32_t type;
	uint32_t home; /* the member that has the record */
};

/* One member's part in a directory. */
struct share {
	struct timespec changed;
	uint64_t entries;
	uint64_t directories;
	uint32_t is_removed; /* it takes no more names */
};

void code_target(struct codec codec, struct target *target);
void code_share(struct codec codec, struct share *share);

/* A size u32, and the bytes. Those that were read point into the codec's wire. */
void code_bytes(struct codec codec, struct wire *bytes);

enum item_kind {
	ITEM_NAME = 1,
	ITEM_XATTR = 2,
	ITEM_LINK = 3, /* a symbolic link's content, as its text */
};

/* Known by its kind, number and text together. */
struct item {
	uint32_t kind;
	uint64_t number; /* a name's directory */
	const char *text;
	const void *value;
	uint32_t size;
};

/* A file as its home has it. It owns `items`, which are in their stored layout. */
struct record {
	struct summary summary;
	uint8_t *items;
	size_t items_size;
};

void record_free(struct record *record);
#define AUTO_RECORD(name) __attribute__((cleanup(record_free))) struct record name = {0}

/* Gives -EIO for a damaged one. */
int record_decode(const void *bytes, size_t size, struct record *record);

/* Steps through the items of a wire over them. */
bool item_next(struct wire *items, struct item *item);

/* Fills in the value and the size. */
bool record_find(const struct record *record, struct item *item);
bool record_has_name(const struct record *record, struct name name);
bool record_first_name(const struct record *record, struct item *item);
bool record_remove(struct record *record, const struct item *item);
void record_add(struct record *record, const struct item *item);
