"""Names with dates in them, since an object cannot be backdated."""

import re
import time

DAYS = [f"db-2020010{day}" for day in range(1, 6)]
KEEP_TWO = 'name_format = "db-%Y%m%d"\nkeep_last = 2\n'
PARTS = (".complete", "a.bin", "lib/b.bin")


def trees(*names):
    return sorted(f"{name}/{part}" for name in names for part in PARTS)


def troubles(ran):
    """Returns the FAILED and ABORT lines."""
    return [line for line in ran.out.splitlines() if "] FAILED" in line or "] ABORT" in line]


def date_everything(store, hours_ago):
    """Stands in for AWS, which dates an upload by its start. The test servers take its end."""
    stamp = time.strftime("<LastModified>%Y-%m-%dT%H:%M:%SZ", time.gmtime(time.time() - hours_ago * 3600)).encode()

    def redate(request):
        status, body = request.forward()
        return status, re.sub(rb"<LastModified>[^<]*", stamp, body)

    store.proxy.hook = redate
