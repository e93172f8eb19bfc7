"""What the installed programs say of themselves with --help."""
import re

WORD = r"[a-z][a-z-]*"


def programs(product):
    return sorted(path for name in ("bin", "sbin") for path in (product.prefix / name).iterdir())


def helps(product, program, words=(), above=None):
    """{words: help} for the program, which has no words, and for each of its commands."""
    ended = product.run(program, *words, "--help", check=above is None)
    text = ended.stdout if ended.returncode == 0 else above
    usage = re.escape(" ".join([program.name, *words]))
    choices = re.findall(rf"(?m)^(?:Usage:|      ) {usage} \(?({WORD}(?: ?\| ?{WORD})*)", text)
    commands = re.findall(WORD, " ".join(choices))
    if text != above:
        commands += re.findall(rf"(?m)^  ({WORD}) ", text)
    found = {words: text}
    for command in dict.fromkeys(commands):
        found |= helps(product, program, (*words, command), text)
    return found


def options(text):
    """Long options wherever they stand, and short ones that start a line."""
    return {*re.findall(rf"(?<![\w-])--{WORD}", text), *re.findall(r"(?m)^ +(-\w)\b", text)}
