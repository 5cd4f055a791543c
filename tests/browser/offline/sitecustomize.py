"""Python runs this first in the server and in its workers. It writes down and refuses every contact and look-up."""

import os
import sys
from pathlib import Path

SENDING = {"socket.connect", "socket.sendto", "socket.sendmsg"}
LOOKING_UP = {"socket.getaddrinfo", "socket.gethostbyname", "socket.gethostbyaddr", "socket.getnameinfo"}


def refuse(event, arguments):
    if event in SENDING or event in LOOKING_UP:
        with Path(os.environ["REFUSED_CONTACTS"]).open("a") as log:
            print(event, arguments[1] if event in SENDING else arguments[0], file=log)
        raise OSError("this test has no network")


sys.addaudithook(refuse)
