"""The thresholds "Steady" and "Stopped"."""

from datetime import datetime, timedelta
from itertools import pairwise
from statistics import median_low

from tests.reference.case import DAY, HOUR


def lateness(newest_first, max_age, now, its_zone):
    """If a steady series is late, returns whether it is well overdue, and the time of its fifth arrival."""
    gaps = [later - earlier for later, earlier in pairwise(newest_first)]
    if len(gaps) < 4 or now - newest_first[0] <= DAY:
        return None
    tried = [gaps]
    while tried[-1] and (len(tried) == 1 or sum(tried[-2]) > max_age):
        tried.append(tried[-1][: tried[-1].index(max(tried[-1]))])
    for its_gaps in tried:
        times = newest_first[: len(its_gaps) + 1]
        arrivals = times[:1] + [time for time, gap in zip(times[1:], its_gaps, strict=True) if gap > max(its_gaps) / 20]
        if not (far_enough := [time for time in arrivals[4:] if times[0] - time >= 3 * HOUR]):
            continue
        idle = {*range(1, 8)} - {datetime.fromtimestamp(time, its_zone).isoweekday() for time in times}
        if times[0] - times[-1] < 6 * DAY:
            idle = {6, 7} if idle >= {6, 7} else set()
        elif len(idle) > 2 or median_low(its_gaps) > 1.25 * DAY:
            idle = set()
        silence, *steps = (_worked(start, end, idle, its_zone) for end, start in pairwise([now, *arrivals]))
        usual = median_low(steps)
        if sum(abs(step - usual) <= usual * 0.15 for step in steps) >= len(steps) * 2 / 3:
            is_late = silence > 1.1 * max(steps)
            return is_late and (silence > max(3 * usual, 2 * max(steps), DAY), far_enough[0])
    return None


def _worked(start, end, idle, its_zone):
    first, last = (datetime.fromtimestamp(time, its_zone).date() for time in (start, end))
    days = (first + timedelta(days=n + 1) for n in range((last - first).days))
    return end - start - DAY * sum(day.isoweekday() in idle for day in days)
