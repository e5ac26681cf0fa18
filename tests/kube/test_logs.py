"""What a server's process writes to standard error."""

import json
import subprocess
import sys
from datetime import datetime

from servicepool.api.tokens import Grant, Signer, SigningKey

LEASE_TOKEN = Signer([SigningKey("key", b"secret", 0)]).sign(Grant("space", "uid", "pool-0123abcd", 1), 1)
PROGRAM = r"""
import logging, sys, warnings
from servicepool.kube import logs

logs.configure()
log = logging.getLogger("servicepool.part")
log.debug("unsaid")
log.info('two\nlines, "quoted", \udcff', extra={"lease": "pool-0123abcd"})
try:
    raise ValueError("\n".join(sys.argv[1:]))
except ValueError:
    logging.getLogger("library").exception("failed with %s", sys.argv[1:], extra={"sent": sys.argv})
warnings.warn("careful")
"""


def test_every_line_is_json_and_keeps_its_traceback_but_no_token():
    credentials = [LEASE_TOKEN, "eyJhbGciOiJSUzI1NiJ9.eyJzdWIiOiJ4In0.c2lnbmVk", "Bearer opaque+/value="]
    command = [sys.executable, "-c", PROGRAM, *credentials]
    text = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    said, failed, warned = map(json.loads, text.splitlines())

    assert datetime.fromisoformat(said.pop("time")).tzinfo
    assert said == {
        "level": "INFO",
        "logger": "servicepool.part",
        "message": 'two\nlines, "quoted", \udcff',
        "lease": "pool-0123abcd",
    }
    assert failed["exception"].startswith("Traceback") and "Traceback" in text
    assert failed["exception"].endswith("ValueError: ***\n***\nBearer ***")
    assert not any(credential[-8:] in text for credential in credentials)
    assert "careful" in warned["message"]
