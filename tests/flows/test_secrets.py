import json
import os
from unittest.mock import patch

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ladle.destinations.address import Address
from ladle.errors import UsageError
from ladle.flows.file import find_flow
from ladle.flows.flow import Flow
from ladle.flows.secrets import refuse_written_secrets, restored, storable
from ladle.flows.variables import escape, expand


def flow(source="a.csv", destination="a.db"):
    return Flow(folder="/", source=[source], destination=destination)


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0"), min_size=1))
def test_any_password_arrives_as_it_is(password):
    with patch.dict(os.environ, PW=password):
        for dest in ("postgresql://u:${PW}@h:5/d", "postgresql://u@h:5/d?password=${PW}"):
            address = Address.parse(expand(dest))
            assert (address.settings["password"], address.shown) == (password, "postgresql://u@h:5/d")


@given(st.text("${}aB_1/"))
def test_escaped_text_comes_back_unchanged(text):
    assert expand(escape(text)) == text


def test_a_missing_variable_is_named():
    with pytest.raises(UsageError, match="LADLE_TEST_UNSET"):
        expand("${LADLE_TEST_UNSET}/a.csv")


@pytest.mark.parametrize(
    "written",
    [
        flow(destination="postgresql://u:hunter2@h/d"),
        flow(destination="postgresql://u:hunter2@${HOST}:${PORT}/d"),
        flow(destination="postgresql://u:hunter2${REST}@h/d"),
        flow(destination="mysql://u@h/d?password=hunter2"),
        flow(destination="postgresql://u:p@ss/hunter2@h/d"),
        flow("https://u:hunter2@h/a.csv"),
        flow("postgresql://u:12/hunter2@h/d"),
        flow("https://h/a.csv?day=${DAY}&signature=hunter2"),
    ],
)
def test_a_written_secret_is_neither_stored_nor_queued(written):
    stored = storable(written)
    assert "hunter2" not in json.dumps(stored.to_json()) + stored.label + stored.subject
    with pytest.raises(UsageError) as caught:
        refuse_written_secrets(written)
    assert "hunter2" not in str(caught.value)


@pytest.mark.parametrize(
    "named",
    [
        flow(destination="${DATABASE_URL}"),
        flow(destination="postgresql://u:${PW}@h/d?sslmode=require"),
        flow(destination="postgresql://${USER}:${PW}@${HOST}:${PORT}/${NAME}"),
        flow(destination="postgresql://u@h/d?password=${PW}&sslmode=require"),
        flow("https://u:${PW}@h/a.csv"),
        flow("https://h/a.csv?token=${TOKEN}"),
        flow("https://h/a.csv?${QUERY}"),
        flow("s3://bucket/${PREFIX}/"),
    ],
)
def test_a_named_secret_is_stored_as_written(named):
    assert storable(named).to_json() == {**named.to_json(), "withheld": []}


def test_a_written_webhook_stays_in_its_file(tmp_path):
    (tmp_path / "ladle.toml").write_text(
        '[flows.a]\ndestination = "a.db"\nalert = "slack://T0/B0/hunter2"\nping = "https://h/${CHECK}"'
    )
    stored = storable(find_flow("a", tmp_path))
    assert "hunter2" not in json.dumps(stored.to_json())
    assert stored.ping == "https://h/${CHECK}"
    assert restored(stored, "alert").alert == ["slack://T0/B0/hunter2"]


def test_a_token_in_a_path_is_hidden(monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    assert flow("https://h/${TOKEN}/a.csv").hide_secrets("No https://h/hunter2/a.csv") == "No https://h/${TOKEN}/a.csv"


@pytest.mark.parametrize(
    ("source", "token", "name", "public"),
    [
        ("https://h/${T}/data.csv", "a", "https://h/a/data.csv", "https://h/${T}/data.csv"),
        ("https://h/${T}/orders.csv", "orders", "https://h/orders/orders.csv", "https://h/${T}/orders.csv"),
        ("https://u:${T}@h/x-${T}.csv?k=${T}", "h/", "https://h/x-h/.csv", "https://h/x-${T}.csv"),
        ("https://h/${T}", "a", "https://h/another.csv", "https://h/another.csv"),
        ("${T}", "https://u:p@h/key/a.csv?day=1", "https://h/key/a.csv", "${T}"),
        ("${T}", "s3://b/key/*.csv", "s3://b/key/a.csv", "${T}a.csv"),
        ("s3://b/${T}/", "s3", "s3://b/s3/s3/s3.csv", "s3://b/${T}/s3/s3.csv"),
        ("s3://b/**/${T}/*.csv", "k", "s3://b/kk/x/k/k.csv", "s3://b/kk/x/${T}/k.csv"),
    ],
)
def test_a_token_of_any_length_is_hidden_by_its_place(monkeypatch, source, token, name, public):
    monkeypatch.setenv("T", token)
    assert flow(source).public_source(name) == public == flow(source).public_source(public)


@given(st.text("aT1/.${}", min_size=1), st.text("aT1", min_size=1))
def test_hiding_tokens_gives_the_source_as_it_was_written(first, second):
    written = flow("https://a1.example/a/${T}/1/${TTTTTT}.csv")
    with patch.dict(os.environ, T=first, TTTTTT=second):
        message = written.hide_secrets(f"Cannot read {written.sources()[0]}: 404.")
        assert message == f"Cannot read {written.source[0]}: 404." == written.hide_secrets(message)
