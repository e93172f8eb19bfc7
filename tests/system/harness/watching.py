"""Reports, live views and metrics, as their users get them."""
import http.client
import json
import re
import urllib.parse

from .waiting import PATIENCE, wait_until

SAMPLE = re.compile(r'(\w+)\{((?:\w+="(?:[^"\\\n]|\\[n"\\])*",?)*)\} (\S+)')
LABEL = re.compile(r'(\w+)="((?:[^"\\]|\\.)*)"')

# A name with everything that could break out of a page, a label, a line or a terminal.
AWKWARD = "a\"b'<script>alert(1)</script>&\\\n\x1b[2J{x}%s\u202eé"


def report_of(cluster, job, **options):
    """None while there is no record."""
    result = cluster.spillway("report", "--job", job, "--json", check=False, **options)
    return json.loads(result.stdout) if result.stdout else None


def settled_report(cluster, job, read_bytes, write_bytes, **options):
    """A mount tells of a file after its close has returned, so this waits for so many bytes."""
    def has_all():
        report = report_of(cluster, job, **options)
        ways = report["ways"].values() if report else ()
        return (report and report["read_bytes"] >= read_bytes
                and report["write_bytes"] >= write_bytes
                and sum(way["write_bytes"] for way in ways) >= write_bytes and report)

    try:
        report = wait_until(has_all, "the job's bytes", timeout=PATIENCE / 3)
    except AssertionError as error:
        raise AssertionError(f"{error}: {report_of(cluster, job, **options)}") from None
    assert (report["read_bytes"], report["write_bytes"]) == (read_bytes, write_bytes)
    return report


def top_rows(cluster, *arguments, **options):
    return json.loads(cluster.spillway("top", "--json", *arguments, **options).stdout)["rows"]


def fetch(url, method="GET", token=None):
    """The status and the text. It goes straight to the port, whatever proxy is set."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc, timeout=PATIENCE)
    try:
        connection.request(method, parts._replace(scheme="", netloc="").geturl(),
                           headers={"Authorization": f"Bearer {token}"} if token else {})
        response = connection.getresponse()
        return response.status, response.read().decode()
    finally:
        connection.close()


def samples(text):
    """Each is (name, labels, value). Any other line but a comment fails."""
    def unescape(value):
        return re.sub(r"\\(.)", lambda match: match[1].replace("n", "\n"), value)

    lines = [SAMPLE.fullmatch(line) for line in text.split("\n") if line[:1] not in ("", "#")]
    return [(line[1], {key: unescape(value) for key, value in LABEL.findall(line[2])},
             float(line[3])) for line in lines]


def metric(text, name, **labels):
    """The sum of the samples that have these labels."""
    return sum(value for own_name, own, value in samples(text)
               if own_name == name and labels.items() <= own.items())
