/* The target's side of CHAP (RFC 7143, section 12.1.3), with MD5 or SHA-256. */
#pragma once

#include "rofs/iscsi/keys.h"

struct chap {
	bool by_sha256;
	uint8_t identifier;
	uint8_t challenge[32];
};

/* Picks from the initiator's list of `algorithms`, and adds a challenge. False if none will do. */
bool chap_challenge(struct chap *chap, const char *algorithms, struct keys *answers);

/* `response` is the value of CHAP_R, in hexadecimal or base64. */
bool chap_verify(const struct chap *chap, const char *secret, const char *response);
