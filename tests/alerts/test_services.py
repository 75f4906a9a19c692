"""What Apprise's own plugins send. The services' fixed addresses are pointed at a receiver on loopback."""

import pytest
from apprise.plugins import pagerduty

from sweeper.alerts import child, delivery, health
from sweeper.records.outbox import Message


@pytest.fixture
def page(receiver, monkeypatch):
    monkeypatch.setitem(pagerduty.PAGERDUTY_API_LOOKUP, "us", f"http://127.0.0.1:{receiver.server_port}/")
    monkeypatch.setattr(pagerduty.NotifyPagerDuty, "request_rate_per_sec", 0)

    def page(message, options="", config_file="/etc/a.toml"):
        send = child._notifier(f"pagerduty://routing@key{options}")
        assert send(delivery._as_part(message, config_file)) is None
        return receiver.messages[-1]

    return page


def message(subject="p", body="text", is_good_news=False):
    return Message(subject, f"{subject} is well: {is_good_news}", body, is_good_news, 0)


def test_a_recovery_resolves_the_incident_of_its_own_policy(page):
    opened, resolved = page(message()), page(message(is_good_news=True))
    assert (opened["event_action"], resolved["event_action"]) == ("trigger", "resolve")
    others = page(message("q")), page(message(), config_file="/etc/b.toml")
    assert opened["dedup_key"] == resolved["dedup_key"] not in [each["dedup_key"] for each in others]
    assert page(health.trial_message(0))["event_action"] == "trigger"


def test_a_long_message_is_cut_to_the_limit_of_the_service(page):
    summary = page(message(body="x" * 1500))["payload"]["summary"]
    assert summary.startswith("p is well") and 1000 < len(summary) <= 1024


def test_the_options_in_the_url_win(page):
    sent = page(message(body="x" * 1500, is_good_news=True), "?overflow=upstream&action=trigger&dedup=mine")
    assert (sent["event_action"], sent["dedup_key"]) == ("trigger", "mine") and len(sent["payload"]["summary"]) > 1500
