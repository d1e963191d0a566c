"""The guard's thread that gives the router a renewed certificate."""

from __future__ import annotations

import time

from ...base.errors import HearthError
from ...model.machine import Machine
from ...provision.router.api import renew_certificate

PAUSE = 5


def keep_renewing(machine: Machine) -> None:
    said = None
    while True:
        news = None
        try:
            if renew_certificate(machine.layout):
                machine.log("The router has taken up a renewed certificate.")
        except (HearthError, OSError) as error:
            news = f"The router keeps the certificate that it has. {error}"
        if news and news != said:
            machine.log(news)
        said = news
        time.sleep(PAUSE)
