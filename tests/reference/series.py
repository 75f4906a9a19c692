"""Plants what a job leaves behind: items at a steady pace, with the mishaps that raise doubts."""

from datetime import UTC, datetime

from tests.reference.case import DAY, HOUR, Node

_UNREAD = ["{app}-%Y%m%d-%H%M", "{app}-%Y%m%d-%H%M", "{app}-%F", "{app}-*", "{app}-*"]
_READ = ["{app}-%Y%m%d-%H%M", "{app}-%Y%m%d-%H%M", "{app}-%F", "{app}-%FT%TZ", "{app}-%s"]
_BARE = [["101", "102"], ["102", "101"], ["640", "812"]]
_KEYS = [("max_age",), ("keep_last",), ("set_by", "keep_last"), ("chain_start", "keep_last")]
_KEYS += [("chain_start", "valid_min_size")]


def plant(draft):
    case, place = draft.case, draft.place()
    draft.likely = draft.pick(*_KEYS)
    draft.name_format = draft.pick(*_READ) if "set_by" in draft.likely or draft.chance(0.3) else None
    is_slow = "chain_start" in draft.likely and draft.chance(0.5)
    draft.style = text = draft.name_format or (_UNREAD[0] if is_slow else draft.pick(*_UNREAD))
    apps = draft.pick(["db"], ["db"], ["db", "web"], ["web1", "web2"])
    apps = ["db", "web"] if {"set_by", "chain_start"} & {*draft.likely} else apps
    apps = ["db", "inc"] if "chain_start" in draft.likely and draft.chance(0.3) else apps
    pace = DAY if text.endswith("%F") else draft.pick(DAY, DAY, DAY, 4 * HOUR)
    silence, count = draft.pick(3 * HOUR, 12 * HOUR, 2 * DAY, 4 * DAY, 9 * DAY, 33 * DAY), draft.dice.randint(2, 8)
    if text == draft.name_format == "{app}-%Y%m%d-%H%M" and draft.chance(0.2):
        text, silence = "{app}-%Y%d%m-%H%M", draft.pick(18, 22, 26) * DAY  # around the 12th, up to which both fit
    # The first job may take a while, and the second may start in the meantime.
    duration = 2 * HOUR if is_slow or draft.chance(0.3) else 0
    delay = HOUR if is_slow or ("set_by" not in draft.likely and draft.chance(0.25)) else 0
    are_directories, is_hexadecimal = draft.chance(0.15), draft.chance(0.3)
    earlier = 0
    if apps == ["web1", "web2"] and "%" in text and draft.chance(0.5):  # the second host has stopped, or was replaced
        apps, earlier = draft.pick(*_BARE), count * pace + draft.pick(0, 2 * DAY, 20 * DAY)
    elif apps == ["web1", "web2"] and "%" not in text and draft.chance(0.5):  # each counts its own runs
        apps, earlier, is_hexadecimal = draft.pick(*_BARE), draft.pick(0, count // 2 * pace), False
    for number in range(count):
        mishap = 0.25 if number == count - 1 else 0.06
        mishap *= 1 + ("valid_min_size" in draft.likely)
        for app in apps[:1] + draft.some(apps[1:], 1 - mishap):
            began = silence + (count - 1 - number) * pace - (0 if app == apps[0] else delay - earlier)
            moment = datetime.fromtimestamp(case.now - began, UTC)
            name = moment.strftime(text.replace("%s", str(case.now - began))).format(app=app)
            counter = number + (47 if app == apps[-1] and app.isdigit() else 7)
            path = f"{place}/{name}".replace("*", f"{number + 13:03X}" if is_hexadecimal else str(counter))
            age = draft.age() if draft.chance(0.04) else began - (duration if app == apps[0] else 0)
            content = b"x" * (draft.pick(0, 10, 700) if draft.chance(mishap) else draft.pick(9000, 9000, 8000))
            if case.add(f"{path}/app.bin" if are_directories else path, Node("file", age, content)):
                draft.items.append(path)
    if draft.chance(0.15):
        case.open_files += draft.items[-1:]
    if draft.chance(0.25):
        draft.file(f"{place}/backup.log", HOUR)
    if text == draft.name_format == "{app}-%F" and draft.chance(0.15):
        for year in range(2020, draft.pick(2021, 2024)):
            draft.file(f"{place}/db-{year}-02-30")
            draft.file(f"{place}/db-{year}-02-31")
