/* Whatever LIBIO reads from a text lies inside it, and says the same when it is written again. */
#include <fcntl.h>

#include "libio/unmounted/texts.h"
#include "tests/fuzz/fuzz.h"

static void try_label(char *text)
{
	struct cwd_label label, again;
	char written[2 * PATH_MAX];

	if (!cwd_label_read(text, &label) || !cwd_label_write(&label, written, sizeof(written)))
		return;
	stpcpy(written + strlen(written), " (deleted)");
	REQUIRE(cwd_label_read(written, &again));
	REQUIRE(again.volume == label.volume && file_id_equal(again.id, label.id));
	REQUIRE(strcmp(again.path, label.path) == 0);
}

static void try_shebang(char *text)
{
	struct shebang shebang;

	if (shebang_read(text, &shebang))
		return;
	REQUIRE(*shebang.interpreter && !strpbrk(shebang.interpreter, " \t\n"));
	REQUIRE(!shebang.option || (*shebang.option && !strchr(shebang.option, '\n')));
}

static void try_mode(char *text)
{
	struct stream_mode mode = stream_mode_read(text);

	REQUIRE(strnlen(mode.text, sizeof(mode.text)) < sizeof(mode.text));
	REQUIRE(*text != 'r' || !(mode.flags & (O_CREAT | O_TRUNC)));
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	void (*const readers[])(char *) = {try_label, try_shebang, try_mode};

	for (size_t i = 0; i < ARRAY_SIZE(readers); i++) {
		char *text = strndup((const char *)data, size);

		readers[i](text);
		free(text);
	}
	return 0;
}
