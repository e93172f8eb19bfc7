#include "rofs/image.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "core/setup/setting.h"
#include "core/setup/text.h"

#define TARGET_PREFIX "iqn.2026-01.io.spillway.rofs"
#define SIZE_MOST (INT64_C(1) << 56)

const char *const image_state_names[] = {"pending", "published", "removed", NULL};
const char *const image_type_names[] = {"squashfs", "erofs", "raw", NULL};

static bool copy_word(char word[IMAGE_NAME_MAX + 1], const char *text, size_t length)
{
	if (!length || length > IMAGE_NAME_MAX || !isalnum((unsigned char)*text))
		return false;
	for (size_t i = 0; i < length; i++)
		if (!isalnum((unsigned char)text[i]) && !strchr("._+-", text[i]))
			return false;
	*(char *)mempcpy(word, text, length) = '\0';
	return true;
}

int label_parse(const char *text, struct label *label, struct problem *problem)
{
	size_t length = strcspn(text, ":");
	const char *version = text[length] ? text + length + 1 : NULL;

	*label = (struct label){0};
	if (copy_word(label->name, text, length) &&
	    (!version || copy_word(label->version, version, strlen(version))))
		return 0;
	return problem_set(problem, -EINVAL,
			   "\"%s\" is not NAME or NAME:VERSION; start each with a letter or digit, "
			   "and use up to %d of those, \".\", \"_\", \"+\" and \"-\"",
			   text_brief(text).text, IMAGE_NAME_MAX);
}

struct label_text label_text(const struct label *label)
{
	struct label_text text;

	snprintf(text.text, sizeof(text.text), "%s%s%s", label->name, *label->version ? ":" : "",
		 label->version);
	return text;
}

static json_t *closed_to_json(const struct closed_files *closed)
{
	return json_pack("{s:I, s:s}", "count", closed->count, "example", closed->example);
}

json_t *image_to_json(const struct image *image)
{
	json_t *extents = json_array();

	for (size_t i = 0; i < image->extent_count; i++)
		json_array_append_new(extents, json_pack("[I, I]", image->extents[i].offset,
							 image->extents[i].length));
	return json_pack("{s:s, s:s, s:s, s:I, s:s, s:I, s:I, s:o, s:I, s:o, s:o, s:s, s:I, s:I}",
			 "id", image->id, "label", label_text(&image->label).text, "type",
			 image_type_names[image->type], "size", image->size, "digest",
			 image->digest, "owner", image->owner, "created", image->created, "extents",
			 extents, "source_group", image->source_group, "closed_to_others",
			 closed_to_json(&image->closed_to_others), "closed_to_source_group",
			 closed_to_json(&image->closed_to_source_group), "state",
			 image_state_names[image->state], "audience", image->audience, "revision",
			 image->revision);
}

static bool is_hexadecimal(const char *text, size_t size)
{
	return strlen(text) == size - 1 && strspn(text, "0123456789abcdef") == size - 1;
}

bool image_id_is_valid(const char *id)
{
	return id && is_hexadecimal(id, IMAGE_ID_SIZE);
}

static bool closed_from_json(json_t *object, struct closed_files *closed)
{
	const char *example;

	return !json_unpack(object, "{s:I, s:s}", "count", &closed->count, "example", &example) &&
	       strlen(example) < sizeof(closed->example) && stpcpy(closed->example, example);
}

static bool extents_from_json(const json_t *list, struct image *image)
{
	image->extent_count = json_array_size(list);
	if (!json_is_array(list) || image->extent_count > IMAGE_EXTENTS_MAX)
		return false;
	for (size_t i = 0; i < image->extent_count; i++) {
		struct extent *extent = &image->extents[i];

		if (json_unpack(json_array_get(list, i), "[I, I]", &extent->offset,
				&extent->length) ||
		    extent->offset < 0 || extent->length < 0 ||
		    extent->length > image->size - extent->offset)
			return false;
	}
	return true;
}

static bool numbers_make_sense(const struct image *image)
{
	return image->size > 0 && image->size <= SIZE_MOST && !(image->size % IMAGE_BLOCK_SIZE) &&
	       image->owner >= 0 && image->owner < UINT32_MAX && image->created >= 0 &&
	       image->created < INT64_MAX / 2 && audience_is_valid(image->audience) &&
	       image->revision >= 0 && image->revision < INT64_MAX / 2;
}

bool image_from_json(const json_t *record, struct image *image)
{
	const char *id, *label, *type, *digest, *state;
	json_t *extents, *others, *group;

	*image = (struct image){0};
	if (json_unpack((json_t *)record,
			"{s:s, s:s, s:s, s:I, s:s, s:I, s:I, s:o, s:I, s:o, s:o, s:s, s:I, s:I}",
			"id", &id, "label", &label, "type", &type, "size", &image->size, "digest",
			&digest, "owner", &image->owner, "created", &image->created, "extents",
			&extents, "source_group", &image->source_group, "closed_to_others", &others,
			"closed_to_source_group", &group, "state", &state, "audience",
			&image->audience, "revision", &image->revision))
		return false;
	int type_place = setting_find_word(image_type_names, type);
	int state_place = setting_find_word(image_state_names, state);

	if (!image_id_is_valid(id) || !is_hexadecimal(digest, IMAGE_DIGEST_SIZE) ||
	    type_place < 0 || state_place < 0 || !numbers_make_sense(image))
		return false;
	memcpy(image->id, id, IMAGE_ID_SIZE);
	memcpy(image->digest, digest, IMAGE_DIGEST_SIZE);
	image->type = (enum image_type)type_place;
	image->state = (enum image_state)state_place;
	return !label_parse(label, &image->label, NULL) && *image->label.version &&
	       extents_from_json(extents, image) &&
	       closed_from_json(others, &image->closed_to_others) &&
	       closed_from_json(group, &image->closed_to_source_group);
}

bool image_is_for(const struct image *image, const struct credential *who)
{
	bool is_for = image->audience == AUDIENCE_EVERYONE || image->owner == who->uid ||
		      image->audience == who->gid;

	for (uint32_t i = 0; i < who->group_count; i++)
		is_for |= image->audience == who->groups[i];
	return is_for;
}

/* An iSCSI name has no capitals, and of our marks only "." and "-". */
struct target_name image_target_name(const struct image *image)
{
	struct target_name name;

	snprintf(name.text, sizeof(name.text), TARGET_PREFIX ":%s:%s",
		 label_text(&image->label).text, image->id);
	for (char *at = name.text; *at; at++)
		*at = *at == '_' || *at == '+' ? '-' : (char)tolower((unsigned char)*at);
	return name;
}
