#include "rofs/iscsi/keys.h"

#include <ctype.h>
#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#define KEYS_MAX (64 * KIB)
#define KEY_NAME_MAX 63
#define LENGTH_MAX 0xffffff

void keys_clear(struct keys *keys)
{
	free(keys->text);
	*keys = (struct keys){0};
}

static void append(struct keys *keys, const void *bytes, size_t size)
{
	char *text = realloc(keys->text, keys->length + size + 1);

	keys->failed |= !text;
	if (!text)
		return;
	memcpy(text + keys->length, bytes, size);
	keys->text = text;
	keys->length += size;
}

void keys_add(struct keys *keys, const char *format, ...)
{
	va_list arguments;
	char pair[512];

	va_start(arguments, format);
	vsnprintf(pair, sizeof(pair), format, arguments);
	va_end(arguments);
	append(keys, pair, strlen(pair) + 1);
}

int keys_append(struct keys *keys, const struct pdu *pdu)
{
	if (keys->length + pdu->length > KEYS_MAX)
		return -EMSGSIZE;
	append(keys, pdu->data, pdu->length);
	return keys->failed ? -ENOMEM : 0;
}

/* Some initiators count the padding as text. */
const char *keys_next(const struct keys *keys, const char *pair)
{
	size_t place = pair ? (size_t)(pair - keys->text) + strlen(pair) : 0;

	while (place < keys->length && !keys->text[place])
		place++;
	return place < keys->length ? keys->text + place : NULL;
}

bool keys_are_sound(const struct keys *keys)
{
	if (keys->length && keys->text[keys->length - 1])
		return false;
	for (const char *pair = NULL; (pair = keys_next(keys, pair));) {
		size_t length = strcspn(pair, "=");

		if (!length || length > KEY_NAME_MAX || !pair[length])
			return false;
	}
	return true;
}

const char *pair_value(const char *pair, const char *key)
{
	size_t length = strlen(key);

	return !strncmp(pair, key, length) && pair[length] == '=' ? pair + length + 1 : NULL;
}

const char *keys_find(const struct keys *keys, const char *key)
{
	const char *value = NULL;

	for (const char *pair = NULL; !value && (pair = keys_next(keys, pair));)
		value = pair_value(pair, key);
	return value;
}

/* Where in `list` the word is, or NULL. */
static const char *list_find(const char *list, const char *word)
{
	for (size_t length;; list += length + 1) {
		length = strcspn(list, ",");
		if (length == strlen(word) && !strncmp(list, word, length))
			return list;
		if (!list[length])
			return NULL;
	}
}

bool list_has(const char *list, const char *word)
{
	return list_find(list, word);
}

enum rule {
	DECLARED, /* needs no answer, or gets it elsewhere */
	DIGEST,
	SEGMENT,
	BURST,
	LOWER, /* the lower of two numbers holds */
	HIGHER,
	FIXED, /* our word holds, whatever was offered */
	ECHOED,
};

static const struct key_rule {
	const char *key;
	enum rule rule;
	uint32_t least, most, ours;
	const char *word;
} rules[] = {
	{.key = "InitiatorName"},
	{.key = "InitiatorAlias"},
	{.key = "TargetName"},
	{.key = "SessionType"},
	{.key = "AuthMethod"},
	{.key = "CHAP_A"},
	{.key = "CHAP_N"},
	{.key = "CHAP_R"},
	{"HeaderDigest", .rule = DIGEST},
	{"DataDigest", .rule = DIGEST},
	{"MaxRecvDataSegmentLength", SEGMENT, 512, LENGTH_MAX, .ours = LENGTH_MAX},
	{"MaxBurstLength", BURST, 512, LENGTH_MAX, .ours = LENGTH_MAX},
	{"FirstBurstLength", LOWER, 512, LENGTH_MAX, .ours = PDU_DATA_MAX},
	{"MaxConnections", LOWER, 1, UINT16_MAX, .ours = 1},
	{"MaxOutstandingR2T", LOWER, 1, UINT16_MAX, .ours = 1},
	{"ErrorRecoveryLevel", LOWER, 0, 2, .ours = 0},
	{"DefaultTime2Wait", HIGHER, 0, 3600, .ours = 0},
	{"DefaultTime2Retain", LOWER, 0, 3600, .ours = 0},
	{"iSCSIProtocolLevel", LOWER, 0, 31, .ours = 1},
	{"InitialR2T", FIXED, .word = "Yes"},
	{"DataPDUInOrder", FIXED, .word = "Yes"},
	{"DataSequenceInOrder", FIXED, .word = "Yes"},
	{"IFMarker", FIXED, .word = "No"},
	{"OFMarker", FIXED, .word = "No"},
	{"IFMarkInt", FIXED, .word = "Reject"},
	{"OFMarkInt", FIXED, .word = "Reject"},
	{"RDMAExtensions", FIXED, .word = "No"},
	{"TaskReporting", FIXED, .word = "RFC3720"},
	{"ImmediateData", .rule = ECHOED},
};

/* The initiator lists what it prefers first. */
static void choose_digest(const char *key, const char *offer, bool *digest, struct keys *answers)
{
	const char *with = list_find(offer, "CRC32C");
	const char *without = list_find(offer, "None");

	*digest = with && (!without || with < without);
	keys_add(answers, "%s=%s", key, *digest ? "CRC32C" : without ? "None" : "Reject");
}

static void choose_number(const struct key_rule *rule, const char *offer, struct terms *terms,
			  struct keys *answers)
{
	char *end;
	unsigned long long number = strtoull(offer, &end, strncasecmp(offer, "0x", 2) ? 10 : 16);

	if (!isdigit((unsigned char)*offer) || *end || number < rule->least ||
	    number > rule->most) {
		keys_add(answers, "%s=Reject", rule->key);
		return;
	}
	uint32_t chosen = rule->rule == HIGHER ? max((uint32_t)number, rule->ours)
					       : min((uint32_t)number, rule->ours);

	if (rule->rule == BURST)
		terms->burst = chosen;
	if (rule->rule == SEGMENT)
		terms->segment = chosen;
	else
		keys_add(answers, "%s=%u", rule->key, chosen);
}

void terms_negotiate(struct terms *terms, const char *pair, struct keys *answers)
{
	const struct key_rule *rule = rules;
	const char *offer = NULL;

	while (rule < rules + ARRAY_SIZE(rules) && !(offer = pair_value(pair, rule->key)))
		rule++;
	if (!offer)
		keys_add(answers, "%.*s=NotUnderstood", (int)strcspn(pair, "="), pair);
	else if (rule->rule == DIGEST)
		choose_digest(rule->key, offer,
			      pair[0] == 'H' ? &terms->header_digest : &terms->data_digest,
			      answers);
	else if (rule->rule == FIXED)
		keys_add(answers, "%s=%s", rule->key, rule->word);
	else if (rule->rule == ECHOED)
		keys_add(answers, "%s=%s", rule->key,
			 !strcmp(offer, "Yes") || !strcmp(offer, "No") ? offer : "Reject");
	else if (rule->rule != DECLARED)
		choose_number(rule, offer, terms, answers);
}
