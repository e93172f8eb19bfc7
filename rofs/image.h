/* A version of an image: its name, and the record that every server keeps. See docs/rofs.md. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "core/credential.h"
#include "core/problem.h"

#define IMAGE_NAME_MAX 64
#define IMAGE_ID_SIZE 17     /* 16 hexadecimal digits */
#define IMAGE_DIGEST_SIZE 65 /* BLAKE2b-256, in hexadecimal */
#define IMAGE_EXTENTS_MAX 16
#define IMAGE_BLOCK_SIZE 512

struct label {
	char name[IMAGE_NAME_MAX + 1];
	char version[IMAGE_NAME_MAX + 1]; /* empty if none was given */
};

/* Reads NAME or NAME:VERSION. */
int label_parse(const char *text, struct label *label, struct problem *problem);

struct label_text {
	char text[2 * IMAGE_NAME_MAX + 2];
};

struct label_text label_text(const struct label *label);

/* A record only ever moves down this list. */
enum image_state {
	IMAGE_PENDING, /* some server may lack it */
	IMAGE_PUBLISHED,
	IMAGE_REMOVED,
};

enum image_type {
	IMAGE_SQUASHFS,
	IMAGE_EROFS,
	IMAGE_RAW,
};

extern const char *const image_state_names[];
extern const char *const image_type_names[];

/* Whom beside its owner an image is for: a group's id, or one of these. */
#define AUDIENCE_NOBODY (-1)
#define AUDIENCE_EVERYONE (-2)

static inline bool audience_is_valid(json_int_t audience)
{
	return audience >= AUDIENCE_EVERYONE && audience < UINT32_MAX;
}

/* The files of its source that some audience could not read. */
struct closed_files {
	json_int_t count;
	char example[256]; /* escaped, so always UTF-8 */
};

struct extent {
	json_int_t offset, length;
};

struct image {
	char id[IMAGE_ID_SIZE];
	struct label label;
	char digest[IMAGE_DIGEST_SIZE];
	enum image_type type;
	json_int_t size;
	json_int_t owner;
	json_int_t created; /* microseconds since the epoch */

	/* What a mount fetches at once. */
	size_t extent_count;
	struct extent extents[IMAGE_EXTENTS_MAX];

	json_int_t source_group; /* of the top directory */
	struct closed_files closed_to_others, closed_to_source_group;

	/* These three are all that changes. Of two audiences, that of the higher revision holds. */
	enum image_state state;
	json_int_t audience;
	json_int_t revision;
};

json_t *image_to_json(const struct image *image);

/* False unless every field is there and makes sense. Unknown ones are ignored. */
bool image_from_json(const json_t *record, struct image *image);

bool image_id_is_valid(const char *id);

/* Whether `who` is its owner or in its audience. */
bool image_is_for(const struct image *image, const struct credential *who);

/* Its iSCSI name, which ends in its id. */
struct target_name {
	char text[224];
};

struct target_name image_target_name(const struct image *image);

/* What a user needs to log in to an image. Without CHAP, `user` and `secret` are empty. */
struct access {
	struct image image;
	char user[48];
	char secret[17];
};
