#include "rofs/iscsi/chap.h"

#include <md5.h>
#include <sodium.h>
#include <string.h>

#include "core/random.h"

#define SECRET_MAX 255

/* A challenge is as long as the hash, which is what initiators expect. */
static size_t hash_size(const struct chap *chap)
{
	return chap->by_sha256 ? crypto_hash_sha256_BYTES : MD5_DIGEST_LENGTH;
}

bool chap_challenge(struct chap *chap, const char *algorithms, struct keys *answers)
{
	char digits[2 * sizeof(chap->challenge) + 1];

	random_fill(chap, sizeof(*chap));
	chap->by_sha256 = list_has(algorithms, "7");
	if (!chap->by_sha256 && !list_has(algorithms, "5"))
		return false;
	keys_add(answers, "CHAP_A=%d", chap->by_sha256 ? 7 : 5);
	keys_add(answers, "CHAP_I=%u", chap->identifier);
	keys_add(answers, "CHAP_C=0x%s",
		 sodium_bin2hex(digits, sizeof(digits), chap->challenge, hash_size(chap)));
	return true;
}

static bool decode(const char *text, uint8_t *bytes, size_t size)
{
	size_t got = 0;
	int error = -1;

	if (!strncasecmp(text, "0x", 2))
		error = sodium_hex2bin(bytes, size, text + 2, strlen(text + 2), NULL, &got, NULL);
	if (!strncasecmp(text, "0b", 2))
		error = sodium_base642bin(bytes, size, text + 2, strlen(text + 2), NULL, &got, NULL,
					  sodium_base64_VARIANT_ORIGINAL);
	return !error && got == size;
}

bool chap_verify(const struct chap *chap, const char *secret, const char *response)
{
	uint8_t message[1 + SECRET_MAX + sizeof(chap->challenge)] = {chap->identifier};
	uint8_t *end = mempcpy(message + 1, secret, strnlen(secret, SECRET_MAX));
	size_t size = hash_size(chap);
	size_t length = (size_t)((uint8_t *)mempcpy(end, chap->challenge, size) - message);
	uint8_t expected[crypto_hash_sha256_BYTES], given[crypto_hash_sha256_BYTES];
	MD5_CTX md5;

	if (chap->by_sha256) {
		crypto_hash_sha256(expected, message, length);
	} else {
		MD5Init(&md5);
		MD5Update(&md5, message, length);
		MD5Final(expected, &md5);
	}
	return decode(response, given, size) && !sodium_memcmp(given, expected, size);
}
