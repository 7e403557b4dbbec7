"""Whom the server answers. Requests are handed to the guard, so no socket is opened."""

import asyncio

import pytest
import streamlit as st
from starlette.responses import PlainTextResponse

from majestic.shell.app import server

LOOPBACK = ["localhost:8501", "127.0.0.1", "[::1]:8501", "app.localhost"]
NAMES = ["lab.example.com", "LAB:8501", "lab.local"]
FOREIGN = ["example.com", "lab.evil.example", "notlab", "192.0.2.8", "evil@localhost", ""]


@pytest.fixture
def ask(monkeypatch):
    monkeypatch.setattr("socket.gethostname", lambda: "Lab.example.com")

    def ask(host, arrived_at="192.0.2.7", **options):
        given = {"address": "127.0.0.1", "baseUrlPath": "", "allowedHosts": []} | options
        monkeypatch.setattr(st, "get_option", lambda key: given[key.removeprefix("server.")])
        (guard,) = server.guards()
        scope = {
            "type": "http",
            "headers": [(b"host", host.encode())],
            "server": (arrived_at, 8501),
        }
        sent = []

        async def send(message):
            sent.append(message)

        asyncio.run(guard.cls(PlainTextResponse("the app"), **guard.kwargs)(scope, None, send))
        return sent[-1]["body"].decode()

    return ask


def answered(ask, hosts, **options):
    return [host for host in hosts if ask(host, **options) == "the app"]


def test_a_private_app_answers_to_loopback_alone(ask):
    assert answered(ask, LOOPBACK + NAMES + FOREIGN, arrived_at="127.0.0.1") == LOOPBACK


@pytest.mark.parametrize(
    "options", [{"address": "0.0.0.0"}, {"address": None}, {"baseUrlPath": "majestic"}]
)
def test_a_teams_app_answers_to_this_machines_names(ask, options):
    assert answered(ask, LOOPBACK + NAMES + FOREIGN, **options) == LOOPBACK + NAMES


@pytest.mark.parametrize(
    ("arrived_at", "host"),
    [
        ("192.0.2.7", "192.0.2.7:8501"),
        ("::ffff:192.0.2.7", "192.0.2.7"),
        ("2001:db8::7", "[2001:DB8:0::7]:8501"),
    ],
)
def test_a_teams_app_answers_to_the_address_that_was_reached(ask, arrived_at, host):
    assert answered(ask, [host, *FOREIGN], arrived_at=arrived_at, address="::") == [host]


def test_listed_names_replace_the_machines_own(ask):
    hosts = ["a.team.example", "Proxy.example:443", "team.example", "lab", "192.0.2.7"]
    listed = ["*.team.example", "proxy.example"]
    assert answered(ask, hosts, address="0.0.0.0", allowedHosts=listed) == hosts[:2]
    assert answered(ask, hosts, allowedHosts=["*"]) == hosts


def test_a_refusal_says_how_to_list_the_name(ask):
    text = ask("proxy.example:443", baseUrlPath="majestic")
    assert "'proxy.example'" in text and "STREAMLIT_SERVER_ALLOWED_HOSTS" in text
